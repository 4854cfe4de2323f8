"""One description of a model and its rows, which every engine reads."""
