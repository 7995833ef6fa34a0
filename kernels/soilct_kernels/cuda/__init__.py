"""Hot loops for the GPU, launched through CuPy."""
