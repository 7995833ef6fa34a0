"""From a scan to tiles, masks, training examples and scores. The training itself is in `unet`."""
