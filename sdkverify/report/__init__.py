"""Draws any result in any format. All formats but text are pure ASCII, so no console or
redirection can garble them."""

import json
from typing import Any

import msgspec

from sdkverify import results
from sdkverify.report.describe import describe
from sdkverify.report.text import render_text

__all__ = ["json_schema", "render"]


def render(
    result: results.Result,
    format: str = "text",
    *,
    list_all: bool = False,
    encoding: str = "utf-8",
    colour: bool = False,
) -> str:
    """A result as text, json, markdown, html or junit.

    `list_all` adds a row for each bundle. Text escapes what `encoding` cannot hold.
    """
    if format == "json":
        return json.dumps(msgspec.to_builtins(result), indent=2).replace("##[", "#\\u0023[") + "\n"
    if isinstance(result, results.InitResult):
        return result.rules
    report = describe(result, list_all)
    match format:  # imported on use, to keep the start quick
        case "text":
            return render_text(report, encoding, colour)
        case "markdown":
            from sdkverify.report.markdown import render_markdown

            return render_markdown(report)
        case "html":
            from sdkverify.report.html import render_html

            return render_html(report)
        case "junit":
            from sdkverify.report.junit import render_junit

            return render_junit(result, report)
    raise ValueError(f"unknown format '{format}'")


def json_schema() -> dict[str, Any]:
    """The JSON Schema of every command's `--format json`, as in docs/schema.json."""
    commands, definitions = msgspec.json.schema_components(results.Result.__subclasses__())
    for definition in definitions.values():  # a default only spares the code; every key is printed
        definition["required"] = list(definition["properties"])
        definition["description"] = " ".join(definition["description"].split())
        for key in definition["properties"].values():
            key.pop("default", None)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "sdkverify --format json",
        "oneOf": list(commands),
        "$defs": definitions,
    }
