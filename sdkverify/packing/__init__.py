"""Names, writes, reads back and publishes the release tarball."""
