"""R's formula language: text to a tree, and a tree to model terms. Nothing here sees data."""
