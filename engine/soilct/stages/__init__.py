"""What each pass does to one slab."""
