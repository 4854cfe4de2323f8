"""Figures. Only these files import matplotlib."""
