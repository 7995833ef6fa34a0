"""Pore measures of a label volume of any size."""
