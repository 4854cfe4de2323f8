"""From a formula and data to a frozen recipe, and from a recipe and rows to a design matrix.

| `prepare.py` takes these steps | Where |
| --- | --- |
| Read the columns that the formula names | `data/` |
| Evaluate its variables in the complete rows | `expressions/`, `frame.py` |
| Learn their statistics, levels and codings | `learning/`, `codings.py`, `smooths/` |
| Freeze all that was learned | `recipe.py`, `profile.py` |
| Build any block of rows from it | `columns.py`, `grouping.py`, `matrix.py` |
"""
