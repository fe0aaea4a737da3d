"""Scripts that are written for Lava."""
