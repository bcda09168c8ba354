"""Draws a report as one HTML page, with no script and no network."""

import html
import re
from collections.abc import Iterator, Sequence
from importlib import resources

from sdkverify.base.text import short_list
from sdkverify.report.document import (
    Block,
    Code,
    Findings,
    Heading,
    Lines,
    Listing,
    Page,
    Row,
    Styled,
    Table,
    TableCell,
    Tile,
    finding_lines,
    inert,
    text_of,
    visible,
)
from sdkverify.report.treemap import Box, squarify

_MAP = Box(0, 0, 1120, 560)  # about its size in pixels, to decide which labels fit


def escape(text: str) -> str:
    """Return untrusted text as ASCII that is safe in HTML."""
    text = html.escape(visible(text)).replace("##[", "#&#35;[")
    return text.encode("ascii", "xmlcharrefreplace").decode()


def preformatted(lines: Sequence[str]) -> str:
    """Return untrusted lines as an HTML code block."""
    return "<pre>" + "\n".join(escape(inert(line)) for line in lines) + "</pre>"


def _words(text: str) -> str:
    """Escape text so that a line may break between words and after a slash, but not at a hyphen."""
    parts = []
    for piece in re.findall(r"[^ /]+/?|.", visible(text)):
        parts.append(f"<span>{escape(piece)}</span>" if "-" in piece else escape(piece))
        if piece.endswith("/"):
            parts.append("<wbr>")
    return "".join(parts)


def _badge(verdict: str) -> str:
    if not verdict:
        return ""
    if verdict == "passed":
        style = "passed"
    elif verdict.startswith("failed"):
        style = "failed"
    else:
        style = "warned"
    return f' <span class="badge {style}">{verdict}</span>'


def render_html(page: Page) -> str:
    """Return the reports as one HTML document."""
    style = resources.files("sdkverify.report").joinpath("page.css").read_text(encoding="ascii")
    title = page.title
    lines = [
        "<!doctype html>",
        '<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        """<meta http-equiv="Content-Security-Policy" """
        """content="default-src 'none'; style-src 'unsafe-inline'">""",
        f"<title>{title}: {escape(short_list([each.subject for each in page.reports]))}</title>",
        f"<style>\n{style}</style></head><body>",
        f"<h1>{title}{_badge(page.verdict)}</h1>",
    ]
    for report in page.reports:
        if len(page.reports) > 1:
            lines.append(
                f'<h2 class="source">{_words(report.subject)}{_badge(report.verdict)}</h2>'
            )
            lines.append(f'<p class="subject">{escape(report.footer)}</p>')
        else:
            about = "<br>".join(_words(text) for text in (report.subject, report.footer) if text)
            lines.append(f'<p class="subject">{about}</p>')
        if report.lead:
            items = "".join(f"<li>{_words(line)}</li>" for line in report.lead)
            lines.append(f'<ul class="lead">{items}</ul>')
        lines += (line for block in (*report.blocks, *report.ending) for line in _block(block))
    return "\n".join([*lines, "</body></html>"]) + "\n"


def _block(block: Block) -> Iterator[str]:
    if isinstance(block, Lines):
        yield f"<p>{'<br>'.join(map(_words, block.lines))}</p>"
    elif isinstance(block, Code):
        yield f"<p>{_words(block.caption)}</p>{preformatted(block.lines)}"
    elif isinstance(block, Findings):
        for finding in block.findings:
            yield f'<div class="finding {finding.severity}"><b>{finding.severity}</b>'
            yield f"<code>{finding.check}</code> <b>{_words(finding.path)}</b>"
            yield f"<br>{'<br>'.join(map(_words, finding_lines(finding, 20)))}</div>"
    elif isinstance(block, Table):
        if block.title:
            yield f"<h2>{_words(block.title)}</h2>"
        yield f'<div class="scroll"><table>{_row("th", block.headers, block.align)}'
        yield from (_row("td", row, block.align) for row in block.rows)
        yield "</table></div>"
    else:
        yield f'<h2>{escape(block.title)}</h2><div class="treemap">'
        yield from _tiles(block.tiles, _MAP, None)
        yield "</div>"


def _cell(tag: str, cell: TableCell, side: str) -> str:
    if isinstance(cell, Listing):
        items = ", ".join(f"<span>{escape(item)}</span>" for item in cell.items)
        return f'<{tag} class="list">{items}</{tag}>'
    style = f"{side} {cell.style}" if isinstance(cell, Styled) else side
    return f'<{tag} class="{style}">{_words(text_of(cell))}</{tag}>'


def _row(tag: str, row: Row, align: str) -> str:
    if isinstance(row, Heading):
        return f'<tr><th class="heading" colspan="{len(align)}">{_words(row.text)}</th></tr>'
    cells = (_cell(tag, cell, side) for cell, side in zip(row, align, strict=True))
    return f"<tr>{''.join(cells)}</tr>"


def _colour(tile: Tile, hue: int) -> str:
    """Return a tile's CSS colour. Growth is red, shrinkage blue, and otherwise `hue` decides."""
    if tile.growth is None:
        return f"hsl({hue} 45% {66 if tile.parts else 84}%)"
    if not tile.growth:
        return f"hsl(0 0% {78 if tile.parts else 91}%)"
    strength = abs(tile.growth) ** 0.5
    lightness = (80 if tile.parts else 92) - 10 * strength
    return f"hsl({6 if tile.growth > 0 else 212} 78% {lightness:.0f}%)"


def _tiles(tiles: Sequence[Tile], area: Box, hue: int | None) -> Iterator[str]:
    """Yield the HTML of tiles that fill an area. Without a `hue`, each gets one of its own."""
    ranked = sorted((tile for tile in tiles if tile.size > 0), key=lambda tile: -tile.size)
    boxes = squarify([tile.size for tile in ranked], area)
    for number, (tile, box) in enumerate(zip(ranked, boxes, strict=True)):
        if box.width * box.height < 2:
            break
        own_hue = (205 + number * 137) % 360 if hue is None else hue
        place = (
            f"left:{box.x / area.width:.3%};top:{box.y / area.height:.3%};"
            f"width:{box.width / area.width:.3%};height:{box.height / area.height:.3%}"
        )
        label, note = escape(tile.label), escape(tile.note)
        yield (
            f'<div class="{"group" if tile.parts else "tile"}" title="{label}: {note}" '
            f'style="{place};background:{_colour(tile, own_hue)}">'
        )
        if box.width > 44 and box.height > 18:
            yield f"<p><b>{label}</b> <span>{note}</span></p>"
        if tile.parts and box.width > 44 and box.height > 44:
            yield '<div class="parts">'
            yield from _tiles(tile.parts, Box(0, 0, box.width, box.height - 20), own_hue)
            yield "</div>"
        yield "</div>"
