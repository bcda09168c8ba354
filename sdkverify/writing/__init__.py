"""Carries plans out: stages their bytes, and writes them to a target."""
