"""The lines that were skipped, told in few words however many there are."""

from collections.abc import Iterable
from typing import NamedTuple

from fitcli.errors import quote

# Each reason is a sentence with a place for the lines.
ABOVE = "skipped {} above the table"
UNITS = "skipped {} under the header as units"
COMMENT = "skipped {} marked # as comment"
REPEAT = "skipped {} repeating the header"
NOTE = "skipped {} of notes under the table"
SUMMARIES = "skipped {} of summaries"
WRONG_WIDTH = "dropped {} with the wrong number of cells"
REMARKED = "left out the words after the last column in {}"
BLANK = ""  # not worth telling
_SUMMARY = "skipped the {label} row on {{}}"
_MOST_SPANS = 3


def summary_reason(label: str) -> str:
    return _SUMMARY.format(label=quote(label) if label else "summary")


def _is_summary(reason: str) -> bool:
    return reason.endswith(" row on {}")


class SkippedLines(NamedTuple):
    """How many lines there are, and the first runs of them."""

    total: int = 0
    spans: tuple[tuple[int, int], ...] = ()

    def told(self, row_word: str) -> str:
        if self.total == 1:
            return f"{row_word} {self.spans[0][0]}"
        spans = [str(first) if first == last else f"{first}-{last}" for first, last in self.spans[:_MOST_SPANS]]
        if len(self.spans) > _MOST_SPANS:
            spans.append("...")
        return f"{self.total:,} {row_word}s ({', '.join(spans)})"

    def then(self, later: "SkippedLines") -> "SkippedLines":
        return SkippedLines(self.total + later.total, _joined(sorted(self.spans + later.spans)))


def by_reason(skipped: Iterable[tuple[int, int, str]]) -> dict[str, SkippedLines]:
    """From runs of lines: the first, how many there are, and the reason."""
    runs: dict[str, list[tuple[int, int]]] = {}
    for line, count, reason in skipped:
        if reason != BLANK:
            runs.setdefault(reason, []).append((line, line + count - 1))
    return {
        reason: SkippedLines(sum(last + 1 - first for first, last in spans), _joined(sorted(spans)))
        for reason, spans in runs.items()
    }


def _joined(ordered: list[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    """As many spans as are told, and one more, once those that touch are made one."""
    spans: list[tuple[int, int]] = []
    for first, last in ordered:
        if spans and spans[-1][1] + 1 == first:
            spans[-1] = (spans[-1][0], last)
        elif len(spans) > _MOST_SPANS:
            break
        else:
            spans.append((first, last))
    return tuple(spans)


def skipped_remarks(parts: Iterable[dict[str, SkippedLines]], row_word: str) -> list[str]:
    """One remark for each reason, from the parts of a file."""
    found = sorted((item for part in parts for item in part.items()), key=lambda item: item[1].spans)
    summaries = {reason for reason, _ in found if _is_summary(reason)}
    merged: dict[str, SkippedLines] = {}
    for reason, lines in found:
        reason = SUMMARIES if reason in summaries and len(summaries) > _MOST_SPANS else reason
        merged[reason] = merged.get(reason, SkippedLines()).then(lines)
    return [lines.told(row_word).join(reason.rsplit("{}", 1)) for reason, lines in merged.items()]
