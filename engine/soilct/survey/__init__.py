"""What must be known about a whole scan before any slab is labelled: where the soil is, and its grey scale."""
