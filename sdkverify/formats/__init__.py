"""Parsers. Each takes a buffer and returns a record or raises FormatError; none knows a path."""
