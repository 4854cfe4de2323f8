"""What fits print."""
