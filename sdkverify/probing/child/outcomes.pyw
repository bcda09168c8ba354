"""The ways in which a question can end without an answer."""


class Failed(Exception):
    """The library or program gave a wrong answer."""


class Skipped(Exception):
    """This machine cannot put the question."""
