"""A posterior's draws, and what is computed from them."""
