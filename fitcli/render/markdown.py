"""A screen's words and tables as Markdown, in which no name can become markup."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from rich.cells import cell_len

from fitcli.render.terminal.screen import APART, Screen, TableColumn

# CommonMark's and GitHub's marks, pandoc's ^ and @, the $ of mathematics, and what makes a bare address a link.
_MARKS = r"[\\`*_\[\]<>|~&$^@{}]|:(?=//)|(?i:(?<=www)\.)"
_BLOCK_START = r"^(\d*)([-+.)](?= |$)|#|-(?=-))"  # of a list, a heading or a rule
_LEAST_RULE = 3


class Markdown(Screen):
    """It has no width, so every column stays."""

    def _escaped(self, text: str, is_bold: bool = False) -> str:
        text = re.sub(_MARKS, r"\\\g<0>", self.shown(text).strip())
        return f"**{text}**" if is_bold and text else text

    def _block(self, *lines: str) -> None:
        self.gap()
        self.lines += [[(line, "")] for line in lines]

    def items(self, texts: Iterable[str], between: str = APART, style: str = "", indent: str = "") -> None:
        paragraph = self._escaped((", " if between == APART else between).join(texts), style == "bold")
        self._block(re.sub(_BLOCK_START, r"\1\\\2", paragraph))

    def table(self, columns: Sequence[TableColumn], marked: int | None = None) -> list[str]:
        rows = zip(*(self._cells(column, marked) for column in columns), strict=True)
        self._block(*(f"| {' | '.join(row)} |" for row in rows))
        return [column.title for column in columns]

    def in_runs(self, names: TableColumn, columns: Sequence[TableColumn]) -> list[list[TableColumn]]:
        return [list(columns)]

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
