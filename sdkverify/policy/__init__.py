"""The rules: their types, their file and the presets."""
