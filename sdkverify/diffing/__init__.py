"""Compares two trees: what was lost, what grew, and why."""
