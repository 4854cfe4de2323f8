"""A user's table as the few kinds of column that formulas know, a block of rows at a time."""
