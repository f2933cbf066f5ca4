"""One file's blocks, worked on in threads and given in order."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from fitcli.data.blocks import Block
from fitcli.data.cells.contest import Contest, Evidence
from fitcli.data.cells.convert import BlockMaker
from fitcli.data.formats.reader import LOOK_AHEAD_BYTES, Reader
from fitcli.data.spool import Spool
from fitcli.errors import FitError
from fitcli.threads import ordered_map, prompt_map

Result = TypeVar("Result")


class _Attempt(NamedTuple):
    piece: Any
    evidence: Evidence
    result: Any = None
    error: FitError | None = None
    block: Block | None = None  # in place of the result, if its times still need their days


class Scan(Generic[Result]):
    """Pieces wait, on disk if need be, while a column's reading is in doubt."""

    def __init__(
        self, reader: Reader, maker: BlockMaker, contest: Contest, work: Callable[[Block], Result], is_live: bool
    ) -> None:
        self._reader, self._maker, self._contest, self._work, self._is_live = reader, maker, contest, work, is_live

    def _attempt(self, piece: Any) -> _Attempt:
        evidence = Evidence()
        try:
            block = self._maker.make(piece, evidence)
            if self._contest.counts_midnights:
                return _Attempt(piece, evidence, block=block)
            return _Attempt(piece, evidence, None if block is None else self._work(block))
        except FitError as error:  # it stands only if the pieces before this one agree with its reading
            return _Attempt(piece, evidence, error=error)

    def _result(self, attempt: _Attempt) -> Result:
        lacks_days = self._contest.counts_midnights and attempt.block is None
        if attempt.evidence.doubts or lacks_days:  # the reading was settled while the piece was being read
            attempt = self._attempt(attempt.piece)
        if attempt.error:
            raise attempt.error
        result: Result = attempt.result if attempt.block is None else self._work(self._maker.with_days(attempt.block))
        self._contest.note(attempt.evidence)
        return result

    def __iter__(self) -> Iterator[Result]:
        contest = self._contest
        waiting: Spool[Any] = Spool(LOOK_AHEAD_BYTES)
        each = prompt_map if self._reader.stream.origin.size is None else ordered_map
        for attempt in each(self._attempt, self._reader.pieces(self._maker.positions)):
            if not contest.admits(attempt.evidence):
                attempt = self._attempt(attempt.piece)
            contest.learn(attempt.evidence)
            if self._is_live:
                self._settle()
            if not contest.is_open and not len(waiting):
                yield self._result(attempt)
                continue
            waiting.append(attempt.piece, self._reader.size_of(attempt.piece))
            if waiting.bytes > LOOK_AHEAD_BYTES:
                contest.settle_by_custom()
            if not contest.is_open:
                yield from map(self._result, ordered_map(self._attempt, waiting))
                waiting = Spool(LOOK_AHEAD_BYTES)
        self._settle()
        yield from map(self._result, ordered_map(self._attempt, waiting))
        contest.check()

    def _settle(self) -> None:
        self._contest.settle_by_custom()
        if self._contest.doubts:
            raise self._contest.question()
