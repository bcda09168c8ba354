"""The version of sdkverify itself, which manifests record."""

VERSION = "0.3.0"
