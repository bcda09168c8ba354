"""What we know of ROCm and of Windows, as tables and small functions."""
