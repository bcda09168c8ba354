"""The version of sdkverify itself, which manifests record."""

VERSION = "0.4.0"
