"""One file's blocks, worked on in threads and given in order."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from fitcli.data.blocks import Block
from fitcli.data.convert import BlockMaker
from fitcli.data.formats.reader import LOOK_AHEAD_BYTES, Reader
from fitcli.data.infer import FileReadings, Findings
from fitcli.data.spool import Spool
from fitcli.errors import FitError
from fitcli.threads import ordered_map, prompt_map

Result = TypeVar("Result")


class _Attempt(NamedTuple):
    piece: Any
    findings: Findings
    result: Any = None
    error: FitError | None = None
    block: Block | None = None  # in place of the result, if its times still need their days


class Scan(Generic[Result]):
    """Pieces wait, on disk if need be, while a column's reading is in doubt."""

    def __init__(
        self, reader: Reader, maker: BlockMaker, readings: FileReadings, work: Callable[[Block], Result], is_live: bool
    ) -> None:
        self._reader, self._maker, self._readings, self._work, self._is_live = reader, maker, readings, work, is_live

    def _attempt(self, piece: Any) -> _Attempt:
        """Reads a piece with the candidates that remain so far. In any thread."""
        findings = Findings()
        try:
            block = self._maker.make(piece, findings)
            if self._readings.counts_midnights:
                return _Attempt(piece, findings, block=block)
            return _Attempt(piece, findings, None if block is None else self._work(block))
        except FitError as error:  # it stands only if the pieces before this one agree with its reading
            return _Attempt(piece, findings, error=error)

    def _result(self, attempt: _Attempt) -> Result:
        """For each piece in turn, once its readings are decided."""
        lacks_days = self._readings.counts_midnights and attempt.block is None
        if attempt.findings.ambiguities or lacks_days:  # the reading was settled while the piece was being read
            attempt = self._attempt(attempt.piece)
        if attempt.error:
            raise attempt.error
        result: Result = attempt.result if attempt.block is None else self._work(self._maker.with_days(attempt.block))
        self._readings.record(attempt.findings)
        return result

    def __iter__(self) -> Iterator[Result]:
        readings = self._readings
        waiting: Spool[Any] = Spool(LOOK_AHEAD_BYTES)
        each = prompt_map if self._reader.stream.origin.size is None else ordered_map
        for attempt in each(self._attempt, self._reader.pieces(self._maker.positions)):
            if not readings.agrees_with(attempt.findings):
                attempt = self._attempt(attempt.piece)
            readings.narrow(attempt.findings)
            if self._is_live:
                readings.decide()
            if not readings.is_undecided and not len(waiting):
                yield self._result(attempt)
                continue
            waiting.append(attempt.piece, self._reader.size_of(attempt.piece))
            if waiting.bytes > LOOK_AHEAD_BYTES:
                readings.apply_defaults()
            if not readings.is_undecided:
                yield from map(self._result, ordered_map(self._attempt, waiting))
                waiting = Spool(LOOK_AHEAD_BYTES)
        readings.decide()
        yield from map(self._result, ordered_map(self._attempt, waiting))
        readings.check()
