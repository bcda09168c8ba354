"""Plumbing that knows nothing of ROCm."""
