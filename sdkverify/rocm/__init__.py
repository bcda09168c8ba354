"""What we know of ROCm, Windows and Linux, as tables and small functions."""
