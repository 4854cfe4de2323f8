"""What a fit's methods return."""
