"""What a reader sees of a run: its page, a table of many runs, and meshes."""
