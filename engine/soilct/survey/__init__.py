"""What must be known before any slab is labelled: where the soil is, and its grey scale."""
