"""Scans in, stores and exports out."""
