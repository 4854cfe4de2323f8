"""The methods that several kinds of fit share. `base.py` has those of all, and the rest mix in."""
