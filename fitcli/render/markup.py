"""A screen's words and tables as Markdown, or as HTML for a notebook. No name can become markup, or mathematics."""

import base64
import html
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from rich.cells import cell_len

from fitcli.render.terminal.screen import APART, Screen, TableColumn

# CommonMark's and GitHub's marks, pandoc's ^ and @, the $ of mathematics, and what makes a bare address a link.
_MARKS = r"[\\`*_\[\]<>|~&$^@{}]|:(?=//)|(?i:(?<=www)\.)"
_BLOCK_START = r"^(\d*)([-+.)](?= |$)|#|-(?=-))"  # of a list, a heading or a rule
_LEAST_RULE = 3


class _Page(Screen, ABC):
    """It has no width, so every column stays."""

    def items(self, texts: Iterable[str], between: str = APART, style: str = "", indent: str = "") -> None:
        self._paragraph((", " if between == APART else between).join(texts), is_bold=style == "bold")

    def in_runs(self, names: TableColumn, columns: Sequence[TableColumn]) -> list[list[TableColumn]]:
        return [list(columns)]

    @abstractmethod
    def _paragraph(self, text: str, is_bold: bool) -> None: ...


class Markdown(_Page):
    def _escaped(self, text: str, is_bold: bool = False) -> str:
        text = re.sub(_MARKS, r"\\\g<0>", self.shown(text).strip())
        return f"**{text}**" if is_bold and text else text

    def _block(self, *lines: str) -> None:
        self.gap()
        self.lines += [[(line, "")] for line in lines]

    def _paragraph(self, text: str, is_bold: bool) -> None:
        self._block(re.sub(_BLOCK_START, r"\1\\\2", self._escaped(text, is_bold)))

    def table(self, columns: Sequence[TableColumn], marked: int | None = None) -> list[str]:
        rows = zip(*(self._cells(column, marked) for column in columns), strict=True)
        self._block(*(f"| {' | '.join(row)} |" for row in rows))
        return [column.title for column in columns]

    def _cells(self, column: TableColumn, marked: int | None) -> list[str]:
        """The title, the rule and the rows, padded so that the source reads as a table too."""
        title = self._escaped(column.title)
        cells = [self._escaped(cell, row == marked) for row, cell in enumerate(column.cells)]
        width = max(_LEAST_RULE, *map(cell_len, [title, *cells]))
        if column.is_text:
            return [cell + " " * (width - cell_len(cell)) for cell in (title, ":".ljust(width, "-"), *cells)]
        return [" " * (width - cell_len(cell)) + cell for cell in (title, ":".rjust(width, "-"), *cells)]

    def image(self, path: str) -> None:
        self._block(f"![]({quote(path, errors='surrogateescape')})")


class Html(_Page):
    def _escaped(self, text: str, is_bold: bool = False) -> str:
        text = html.escape(self.shown(text))
        for mark in "$\\":  # MathJax typesets what lies between two of these, unless each is in an element of its own
            text = text.replace(mark, f"<span>{mark}</span>")
        return f"<b>{text}</b>" if is_bold else text

    def _paragraph(self, text: str, is_bold: bool) -> None:
        self.lines.append([(f"<p>{self._escaped(text, is_bold)}</p>", "")])

    def table(self, columns: Sequence[TableColumn], marked: int | None = None) -> list[str]:
        rows = zip(*(self._cells(column, marked) for column in columns), strict=True)
        head, *body = (f"<tr>{''.join(row)}</tr>" for row in rows)
        self.lines.append([(f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>", "")])
        return [column.title for column in columns]

    def _cells(self, column: TableColumn, marked: int | None) -> list[str]:
        style = f'style="text-align: {"left" if column.is_text else "right"}"'
        cells = (f"<td {style}>{self._escaped(cell, row == marked)}</td>" for row, cell in enumerate(column.cells))
        return [f"<th {style}>{self._escaped(column.title)}</th>", *cells]

    def image(self, png: bytes, width: int) -> None:
        """`width` is in pixels of the page."""
        source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        self.lines.append([(f'<img alt="the plots" width="{width}" src="{source}">', "")])
