"""The objects that users hold. Each method hands over to the package that does the work."""
