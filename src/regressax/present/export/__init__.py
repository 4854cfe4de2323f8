"""Tables for a paper, and their file formats."""
