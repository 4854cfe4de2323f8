"""One file for each kind of model, from its design to its record."""
