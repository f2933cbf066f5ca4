"""A screen's words and tables as HTML, for a notebook. No name can become markup, or mathematics."""

import base64
import html
from collections.abc import Iterable, Sequence

from fitcli.render.terminal.screen import APART, Screen, TableColumn


class Html(Screen):
    """It has no width, so every column stays."""

    def _escaped(self, text: str, is_bold: bool = False) -> str:
        text = html.escape(self.shown(text))
        for mark in "$\\":  # MathJax typesets what lies between two of these, unless each is in an element of its own
            text = text.replace(mark, f"<span>{mark}</span>")
        return f"<b>{text}</b>" if is_bold else text

    def _block(self, markup: str) -> None:
        self.lines.append([(markup, "")])

    def items(self, texts: Iterable[str], between: str = APART, style: str = "", indent: str = "") -> None:
        self._block(f"<p>{self._escaped((', ' if between == APART else between).join(texts), style == 'bold')}</p>")

    def in_runs(self, names: TableColumn, columns: Sequence[TableColumn]) -> list[list[TableColumn]]:
        return [list(columns)]

    def table(self, columns: Sequence[TableColumn], marked: int | None = None) -> list[str]:
        rows = zip(*(self._cells(column, marked) for column in columns), strict=True)
        head, *body = (f"<tr>{''.join(row)}</tr>" for row in rows)
        self._block(f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>")
        return [column.title for column in columns]

    def _cells(self, column: TableColumn, marked: int | None) -> list[str]:
        style = f'style="text-align: {"left" if column.is_text else "right"}"'
        cells = (f"<td {style}>{self._escaped(cell, row == marked)}</td>" for row, cell in enumerate(column.cells))
        return [f"<th {style}>{self._escaped(column.title)}</th>", *cells]

    def image(self, png: bytes, width: int) -> None:
        """`width` is in pixels of the page."""
        self._block(
            f'<img alt="the plots" width="{width}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        )
