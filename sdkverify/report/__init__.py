"""Draws any result in any format. All formats but text are pure ASCII, so no console or
redirection can garble them."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from sdkverify import results
from sdkverify.errors import SdkVerifyError
from sdkverify.report.describe import describe, verdict_of
from sdkverify.report.document import Page
from sdkverify.report.text import render_text

__all__ = ["RenderError", "json_schema", "render"]

FORMATS = ("text", "json", "markdown", "html", "junit")


class RenderError(SdkVerifyError, ValueError):
    """`render` was asked for what it cannot draw."""


def render(
    result: results.Result | Sequence[results.Result],
    format: str = "text",
    *,
    list_all: bool = False,
    encoding: str = "utf-8",
    colour: bool = False,
) -> str:
    """Return a result as text, json, markdown, html or junit.

    A list of one command's results becomes one document, which in JSON is a list. `list_all` adds a
    row for each bundle. Text escapes what `encoding` cannot hold.
    """
    if format not in FORMATS:
        raise RenderError(f"'{format}' is not a format; the formats are {', '.join(FORMATS)}")
    if format == "json":
        return json.dumps(msgspec.to_builtins(result), indent=2).replace("##[", "#\\u0023[") + "\n"
    if isinstance(result, results.InitResult):
        return result.rules
    if format == "text" and isinstance(result, results.ExplainResult) and not result.checks:
        return "".join(
            preset.rules for preset in result.presets
        )  # as it is, so that it can be saved
    several = [result] if isinstance(result, results.Result) else result
    if not several:
        raise RenderError("the list of results is empty")
    reports = [describe(each, list_all) for each in several]
    page = Page(verdict_of(several) if reports[0].verdict else "", reports)
    match format:  # imported on use, to keep the start quick
        case "text":
            return render_text(page, encoding, colour)
        case "markdown":
            from sdkverify.report.markdown import render_markdown

            return render_markdown(page)
        case "html":
            from sdkverify.report.html import render_html

            return render_html(page)
        case _:
            from sdkverify.report.junit import render_junit

            return render_junit(several, page)


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of every command's `--format json`, as in docs/schema.json."""
    commands, definitions = msgspec.json.schema_components(results.Result.__subclasses__())
    for definition in definitions.values():  # a default only spares the code; every key is printed
        definition["required"] = list(definition["properties"])
        if "description" in definition:  # a docstring, which -OO removes
            definition["description"] = " ".join(definition["description"].split())
        for key in definition["properties"].values():
            key.pop("default", None)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "sdkverify --format json",
        "oneOf": [*commands, {"type": "array", "items": {"oneOf": list(commands)}}],
        "$defs": definitions,
    }
