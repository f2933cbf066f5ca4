"""What every file format provides: columns, pieces to work on in parallel, and a way to parse a piece."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from fitcli.arrays import Array
from fitcli.data.columns import Column
from fitcli.data.sources import Stream
from fitcli.errors import DataError

LOOK_AHEAD_BYTES = 16 << 20  # how far to search for a cell that settles what the first rows leave open


class EmptySource(DataError):
    """A file that holds no table at all, which is no fault in one of several."""


class Parsed(NamedTuple):
    batch: Any  # an Arrow record batch of the columns asked for, in that order
    lines: range | Array  # of each row
    ragged: int = 0  # rows dropped for having too many or too few cells
    remarks: tuple[str, ...] = ()
    blank: Callable[[Array], Array] | None = None  # which of some rows hold nothing but separators
    verbatim: Callable[[], Any] | None = None  # each row as a line of CSV, where the file has it so already
    quoted: Callable[[int, bytes], Array | None] | None = None  # which cells at a position are some text in quotes


class Reader(Protocol):
    stream: Stream
    columns: list[Column]
    delimiter: str
    has_rows: bool
    row_word: str  # what an error calls a position: a line or a row

    @property
    def remarks(self) -> list[str]:
        """Complete once every piece is parsed."""

    def pieces(self, positions: list[int]) -> Iterator[Any]:
        """The whole table in order, with at least the columns at these positions. Called once."""

    def size_of(self, piece: Any) -> int: ...

    def parse(self, piece: Any, types: dict[int, Any], mark: str = ".", every_row: bool = False) -> Parsed:
        """The columns at some positions, each in its Arrow type if all its cells allow, else as binary.

        A typed source gives each column as it is stored, whatever the types asked for.
        """
