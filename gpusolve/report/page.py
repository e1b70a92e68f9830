"""The page: a verdict, figures and tables in one HTML file. All that it is given is text, never markup."""

import io
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from gpusolve.io.files import PathLike, check_writable, replacing

_DOTS_PER_INCH = 160
_MOST_ROWS = 200
_STYLE = """
body { font: 16px/1.45 system-ui, sans-serif; color: #1c2430; background: #f3f5f8; margin: 0 auto;
  padding: 12px; max-width: 1180px; overflow-wrap: anywhere }
header, figure, section, dl div { background: #fff; border-radius: 8px; padding: 12px 16px; margin: 0 }
header { color: #fff; background: #a92323; padding: 18px }
header.success { background: #17693a }
header.caution { background: #8a5a00 }
header p { margin: 6px 0 0 }
h1 { font-size: 1.7em; line-height: 1.2; margin: 0 }
h2 { font-size: 1.1em; margin: 0 0 6px }
dl, main { display: grid; gap: 12px; margin: 12px 0 }
dl { grid-template-columns: repeat(auto-fit, minmax(160px, 1fr)) }
main { grid-template-columns: repeat(auto-fill, minmax(min(100%, 420px), 1fr)) }
dt, figcaption, section p { color: #526072; font-size: .9em; margin: 0 }
dd { font-size: 1.3em; font-weight: 600; margin: 0 }
img { width: 100% }
section { margin: 12px 0; overflow-x: auto }
table { border-collapse: collapse; font-size: .9em; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: 4px 20px 4px 0; border-top: 1px solid #e3e7ed;
  overflow-wrap: normal }
"""


class Panel(NamedTuple):
    heading: str
    figure: Figure
    caption: str


class Table(NamedTuple):
    """One without rows is left out."""

    heading: str
    rows: Sequence[Sequence[str]]
    columns: Sequence[str] = ()
    note: str = ""


class Verdict(NamedTuple):
    """A `caution` is what the reader must know even of a success."""

    success: bool
    status: str
    message: str
    caution: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What `write` shows. A change to one of the `figures` appears in the page."""

    title: str
    verdict: Verdict
    highlights: dict[str, str]
    panels: dict[str, Panel]
    tables: list[Table]

    @property
    def figures(self) -> dict[str, Figure]:
        """matplotlib's figures by name, in the order of the page. pyplot does not know of them."""
        return {name: panel.figure for name, panel in self.panels.items()}

    def write(self, path: PathLike) -> None:
        """Write one HTML page that needs no other file, no script and no network."""
        check_writable(Path(path))
        with replacing(Path(path)) as stream:
            stream.write(self._html().encode(errors="replace"))  # a file's name need not be Unicode

    def __repr__(self) -> str:
        return f"<Report: {self.title}, with the figures {', '.join(self.panels)}>"

    def _html(self) -> str:
        highlights = (
            f"<div>{_tag('dt', label)}{_tag('dd', value)}</div>" for label, value in self.highlights.items()
        )
        return "\n".join(
            [
                '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
                '<meta name="viewport" content="width=device-width, initial-scale=1">',
                f"{_tag('title', self.title)}<style>{_STYLE}</style></head><body>",
                _header(self.title, self.verdict),
                f"<dl>{''.join(highlights)}</dl><main>",
                *map(_figure, self.panels.values()),
                "</main>",
                *(_table(table) for table in self.tables if table.rows),
                "</body></html>\n",
            ]
        )


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>" if text or name != "p" else ""


def _header(title: str, verdict: Verdict) -> str:
    if not verdict.success:
        kind, words = "failure", f"\N{BALLOT X} Failure: {verdict.status.replace('_', ' ')}"
    elif verdict.caution:
        kind, words = "caution", "Success, with a caution"
    else:
        kind, words = "success", "\N{CHECK MARK} Success"
    lines = "".join(_tag("p", line) for line in (verdict.caution, verdict.message, title))
    return f'<header class="{kind}">{_tag("h1", words)}{lines}</header>'


def _figure(panel: Panel) -> str:
    image = io.BytesIO()
    panel.figure.savefig(image, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": None})
    source = f"data:image/png;base64,{b64encode(image.getvalue()).decode()}"
    return (
        f'<figure>{_tag("h2", panel.heading)}<img alt="{escape(panel.heading)}" src="{source}">'
        f"{_tag('figcaption', panel.caption)}</figure>"
    )


def _table(table: Table) -> str:
    rows = ["".join(_tag("th", name) for name in table.columns)] if table.columns else []
    rows += ["".join(_tag("td", cell) for cell in row) for row in table.rows[:_MOST_ROWS]]
    rest = f"And {len(table.rows) - _MOST_ROWS:,} more." if len(table.rows) > _MOST_ROWS else ""
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return (
        f"<section>{_tag('h2', table.heading)}{_tag('p', table.note)}"
        f"<table>{body}</table>{_tag('p', rest)}</section>"
    )
