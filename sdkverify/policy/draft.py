"""The first line of a rules file that `init` drafts, which tells whether the rest was edited."""

import hashlib


def with_header(rules: str) -> str:
    """Return the text of some rules below a comment that holds their digest."""
    digest = hashlib.sha256(rules.encode()).hexdigest()[:8]
    use = "sdkverify verify SOURCE --rules THIS_FILE"
    return f"# Drafted by sdkverify init ({digest}). Use it with: {use}\n\n{rules}"


def is_unedited_draft(text: str) -> bool:
    """Say whether a text is still what `with_header` returned."""
    return text == with_header(text.partition("\n\n")[2])
