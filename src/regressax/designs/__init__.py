"""From a formula and data to a frozen recipe, and from a recipe and rows to a design matrix."""
