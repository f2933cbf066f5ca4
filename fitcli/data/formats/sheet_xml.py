"""What calamine does not tell of an xlsx sheet: which cells are percentages, and whether it is mostly empty."""

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from typing import Any
from xml.etree import ElementTree

from fitcli.data.formats.sheet_cells import closed_up

_PERCENT_FORMATS = ("9", "10")  # built in, as 0% and 0.00%
_MOST_EMPTY_CELLS = 500_000  # calamine takes 32 bytes for each cell of the rectangle around those in use
_CELL = rb'(<(?:\w+:)?c\s(?:[^>]*?\s)?r=")([A-Z]+)(\d+)"'


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = number * 26 + letter - ord("A") + 1
    return number


def _column_letters(number: int) -> bytes:
    return _column_letters((number - 1) // 26) + bytes([ord("A") + (number - 1) % 26]) if number else b""


class SheetXml:
    """Raises KeyError or BadZipFile for a workbook of another kind."""

    def __init__(self, file: Any, name: str) -> None:
        self._zip = zipfile.ZipFile(file)
        sheets = {sheet.get("name"): sheet for sheet in self._tree("xl/workbook.xml").iterfind(".//{*}sheet")}
        links = {link.get("Id"): link.get("Target", "") for link in self._tree("xl/_rels/workbook.xml.rels")}
        link = next((value for key, value in sheets[name].attrib.items() if key.endswith("}id")), None)
        self._part = self._zip.getinfo(posixpath.normpath(posixpath.join("/xl", links[link]))[1:])
        self._columns: dict[int, int] = {}
        self.rows: dict[int, int] = {}  # from the sheet's own numbers to those in the compact copy, if one is made

    def _tree(self, path: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._zip.read(path))

    def is_sparse(self) -> bool:
        """Whether a far cell makes the rectangle much larger than the cells in use could fill."""
        with self._zip.open(self._part) as part:
            corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
        if corner:
            area = _column_number(corner[1]) * int(corner[2])
        else:
            xml = self._zip.read(self._part)
            # Only columns past Z are looked for, which is far quicker. Rows come in order.
            width = max(map(_column_number, set(re.findall(rb' r="([A-Z]{2,})', xml))), default=1)
            last_row = re.match(rb'row r="(\d+)"', xml[xml.rfind(b'row r="') :])
            area = width * int(last_row[1]) if last_row else 0
        return area > _MOST_EMPTY_CELLS + self._part.file_size / 4  # a cell takes some 30 bytes of XML

    def compact_copy(self) -> io.BytesIO:
        """The workbook with this sheet's wide gaps closed up."""
        xml = self._zip.read(self._part)
        merges = rb'(mergeCell ref=")([A-Z]+)(\d+):([A-Z]+)(\d+)"'
        places = [found[1:] for found in re.findall(_CELL, xml)]
        places += [corner for found in re.findall(merges, xml) for corner in (found[1:3], found[3:])]
        self.rows = closed_up({int(row) for _, row in places})
        self._columns = closed_up(set(map(_column_number, {letters for letters, _ in places})))

        def moved(letters: bytes, row: bytes) -> bytes:
            return b"%b%d" % (_column_letters(self._columns[_column_number(letters)]), self.rows[int(row)])

        xml = re.sub(_CELL, lambda found: b'%b%b"' % (found[1], moved(found[2], found[3])), xml)
        xml = re.sub(merges, lambda m: b'%b%b:%b"' % (m[1], moved(m[2], m[3]), moved(m[4], m[5])), xml)
        xml = re.sub(rb'(dimension ref=")[^"]*', rb"\1A1", xml, count=1)
        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w") as archive:
            for part in self._zip.infolist():
                is_other_sheet = posixpath.dirname(part.filename) == posixpath.dirname(self._part.filename)
                content = xml if part is self._part else b"" if is_other_sheet else self._zip.read(part)
                archive.writestr(part.filename, content)
        copy.seek(0)
        return copy

    def percentages(self) -> dict[int, set[int]]:
        """The rows of the cells that are shown as percentages, by the position of their column."""
        if "xl/styles.xml" not in self._zip.namelist():
            return {}
        styles = self._tree("xl/styles.xml")
        formats = {*_PERCENT_FORMATS} | {
            each.get("numFmtId")
            for each in styles.iterfind("{*}numFmts/{*}numFmt")
            if "%" in re.sub(r'"[^"]*"|[\\_*].', "", each.get("formatCode", ""))  # in quotes it is only a label
        }
        ids = [b"%d" % at for at, xf in enumerate(styles.iterfind("{*}cellXfs/{*}xf")) if xf.get("numFmtId") in formats]
        rows: dict[int, set[int]] = defaultdict(set)
        if ids:
            pattern = rb' r="([A-Z]+)(\d+)"[^>]*? s="(?:%b)"' % b"|".join(ids)
            for letters, row in re.findall(pattern, self._zip.read(self._part)):
                number = _column_number(letters)
                rows[self._columns.get(number, number) - 1].add(int(row))
        return rows
