"""Plans a trim, and writes it."""
