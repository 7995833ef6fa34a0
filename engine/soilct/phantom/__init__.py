"""Synthetic CT scans of soil, with their true labels."""
