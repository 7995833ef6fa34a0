"""The networks, their files, inference and training."""
