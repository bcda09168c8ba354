"""A report as one page, with no script and no network."""

import html
from collections.abc import Iterator, Sequence
from pathlib import Path

from sdkverify.report.document import (
    Block,
    Findings,
    Lines,
    Report,
    Table,
    Tile,
    finding_lines,
    visible,
)
from sdkverify.report.treemap import Box, squarify

_MAP = Box(0, 0, 1120, 560)  # about its size in pixels, to decide which labels fit
_CELL_STYLES = {"code+data": "full", "code": "part", "data": "part", "-": "none", "MISSING": "bad"}


def escape(text: str) -> str:
    text = html.escape(visible(text)).replace("##[", "#&#35;[")
    return text.encode("ascii", "xmlcharrefreplace").decode()


def render_html(report: Report) -> str:
    style = Path(__file__).with_name("page.css").read_text(encoding="ascii")
    title = f"sdkverify {report.command}"
    verdict = (
        '<span class="passed">passed</span>' if report.ok else '<span class="failed">failed</span>'
    )
    lines = [
        "<!doctype html>",
        '<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        """<meta http-equiv="Content-Security-Policy" """
        """content="default-src 'none'; style-src 'unsafe-inline'">""",
        f"<title>{title}: {escape(report.subject)}</title>",
        f"<style>\n{style}</style></head><body>",
        f"<h1>{title} {verdict if report.command not in ('inspect', 'explain') else ''}</h1>",
        f'<p class="subject">{escape(report.subject)}<br>{escape(report.footer)}</p>',
        *(line for block in report.blocks for line in _block(block)),
        "</body></html>",
    ]
    return "\n".join(lines) + "\n"


def _block(block: Block) -> Iterator[str]:
    if isinstance(block, Lines):
        yield f"<p>{'<br>'.join(map(escape, block.lines))}</p>"
    elif isinstance(block, Findings):
        for finding in block.findings:
            yield f'<div class="finding {finding.severity}"><b>{finding.severity}</b>'
            yield f"<code>{finding.check}</code> <b>{escape(finding.path)}</b>"
            yield f"<br>{'<br>'.join(map(escape, finding_lines(finding, 20)))}</div>"
    elif isinstance(block, Table):
        yield f"<h2>{escape(block.title)}</h2>" if block.title else ""
        yield f'<div class="scroll"><table>{_row("th", block.headers, block.align)}'
        yield from (_row("td", row, block.align) for row in block.rows)
        yield "</table></div>"
    else:
        yield f'<h2>{escape(block.title)}</h2><div class="treemap">'
        yield from _tiles(block.tiles, _MAP, None)
        yield "</div>"


def _row(tag: str, cells: Sequence[str], align: str) -> str:
    def cell(text: str, side: str) -> str:
        style = "bad" if text.startswith("NOT Z") else _CELL_STYLES.get(text, "")
        return f'<{tag} class="{f"{side} {style}".strip()}">{escape(text)}</{tag}>'

    return f"<tr>{''.join(map(cell, cells, align))}</tr>"


def _colour(tile: Tile, hue: int) -> str:
    if tile.growth is None:
        return f"hsl({hue} 45% {66 if tile.parts else 84}%)"
    if not tile.growth:
        return f"hsl(0 0% {78 if tile.parts else 91}%)"
    strength = abs(tile.growth) ** 0.5
    return (
        f"hsl({6 if tile.growth > 0 else 212} 78% {88 - 24 * strength - 6 * bool(tile.parts):.0f}%)"
    )


def _tiles(tiles: Sequence[Tile], area: Box, hue: int | None) -> Iterator[str]:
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
