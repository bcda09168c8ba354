"""The rules: their types, their file and the presets."""

from sdkverify.policy.rules import Rules

__all__ = ["Rules"]
