"""The plan of what to write, its rewrites, and where it goes."""
