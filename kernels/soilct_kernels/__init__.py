"""Numerical kernels: arrays in, arrays out, on NumPy or CuPy."""
