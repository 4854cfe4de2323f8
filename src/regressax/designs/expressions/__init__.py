"""The functions that a formula may call, and the evaluation of its expressions on rows."""
