"""A file or a pipe as a stream of bytes, decompressed and in UTF-8."""

import codecs
import io
import json
import os
import stat
import sys
import time
from contextlib import suppress
from typing import Any

import pyarrow as pa

from fitcli.errors import DataError
from fitcli.threads import close_at_end

GZIP = b"\x1f\x8b"
COMPRESSIONS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"} | {
    b"BZh%d1AY&SY" % level: "bz2" for level in range(1, 10)
}
READ_BYTES = 1 << 20
LIVE_PATIENCE = 0.05  # seconds that a live row may wait for others: too short to see, and a fast pipe fills a chunk


class Stream(io.RawIOBase):
    """Bytes that can be looked at before they are read. A read is short only at the end."""

    def __init__(self, raw: Any, name: str, origin: "Stream | None" = None, damage: Any = pa.ArrowException) -> None:
        """`damage` is the class of error that `raw` raises for bytes that it can't decompress."""
        self.name, self._damage = name, damage
        self.raw = raw
        self.origin: Stream = origin.origin if origin else self  # the file itself, under any decoding
        self.size: int | None = None
        self.fetched = 0
        self._ahead = memoryview(b"")
        self._ended = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        filled = self._take_ahead(target)
        while filled < len(target) and not self._ended:
            filled += self._fetch(target[filled:])
        return filled

    def readinto_arrived(self, buffer: Any, patience: float) -> int:
        """Wait for one byte, and then at most `patience` seconds for more. 0 is the end."""
        if self.size is not None or self.origin is not self or sys.platform == "win32":
            return self.readinto(buffer)
        target = memoryview(buffer).cast("B")
        filled = self._take_ahead(target)
        if not filled and not self._ended:
            filled = self._fetch(target)
        deadline = time.monotonic() + patience
        while filled < len(target) and not self._ended and self._has_more(max(deadline - time.monotonic(), 0)):
            filled += self._fetch(target[filled:])
        return filled

    def _take_ahead(self, target: memoryview) -> int:
        count = min(len(target), len(self._ahead))
        target[:count], self._ahead = self._ahead[:count], self._ahead[count:]
        return count

    def _has_more(self, seconds: float | None) -> bool:
        import select

        return bool(select.select([self.raw], [], [], seconds)[0])

    def _fetch(self, target: memoryview) -> int:
        try:
            while (count := self.raw.readinto(target)) is None:  # a non-blocking pipe with nothing in it yet
                self._has_more(None)
        except UnicodeError as error:
            raise DataError(f"{self.name} is cut off, or in another encoding: {error}", ENCODING_HINT) from error
        except (OSError, EOFError, self._damage) as error:
            raise DataError(f"{self.name} is damaged or cut off: {error}", "copy or download it again") from error
        self._ended = not count
        self.fetched += count
        return int(count)

    def peek_line(self, size: int) -> bytes:
        """Like `peek`, but it waits for nothing after the first line, which may be all that a live pipe has yet."""
        while len(self._ahead) < size and b"\n" not in bytes(self._ahead) and not self._ended:
            more = memoryview(bytearray(size - len(self._ahead)))
            self._ahead = memoryview(bytes(self._ahead) + more[: self._fetch(more)])
        return bytes(self._ahead[:size])

    def peek(self, size: int) -> bytes:
        data = self.read(size) or b""
        self._ahead = memoryview(data + self._ahead)
        return data

    def seekable_copy(self) -> Any:
        """The whole content as a file that can seek, which Parquet and workbooks need."""
        if self.size is not None:
            self.raw.seek(0)
            return self.raw
        import shutil
        import tempfile

        copy = tempfile.TemporaryFile(prefix="fitcli-")  # noqa: SIM115
        shutil.copyfileobj(self, copy, READ_BYTES)
        copy.seek(0)
        return copy

    def close(self) -> None:
        super().close()
        self.raw.close()


def decode(data: bytes | bytearray) -> str:
    """Bytes that are not UTF-8 survive as surrogates, since they matter only where they are needed."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    """The reverse of `decode`. Half an emoji, as JSON has where text was cut short, has no bytes, and becomes "?"."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return text.encode("utf-8", "replace")


def is_undecodable(text: str) -> bool:
    return not text.isascii() and any("\udc80" <= letter <= "\udcff" for letter in text)


ENCODING_HINT = "name the file's encoding, such as --encoding cp1252"


def open_stream(path: str) -> Stream:
    """Open a path, or standard input for `-`. Compression is known by its first bytes, so pipes work too."""
    name = "stdin" if path == "-" else path
    try:
        raw = io.FileIO(sys.stdin.fileno(), closefd=False) if path == "-" else io.FileIO(path)
    except OSError as error:
        raise DataError(f"can't read {name}: {error.strerror}") from error
    close_at_end(raw)
    stream = Stream(raw, name)
    status = os.fstat(raw.fileno())
    if stat.S_ISREG(status.st_mode):
        stream.size = status.st_size
    elif sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # a wider pipe lets the writer run ahead; the system may refuse one
            fcntl.fcntl(raw, fcntl.F_SETPIPE_SZ, READ_BYTES)
    start = stream.peek_line(10)
    if start.startswith(GZIP):
        from isal import igzip, isal_zlib  # over twice as fast as Arrow's zlib

        return Stream(igzip.open(stream), name, stream, isal_zlib.error)  # type: ignore[no-untyped-call]
    for magic, compression in COMPRESSIONS.items():
        if start.startswith(magic):
            return Stream(pa.CompressedInputStream(stream, compression), name, stream)
    return stream


def as_utf8(stream: Stream, encoding: str | None) -> Stream:
    encoding = codecs.lookup(encoding or json.detect_encoding(stream.peek_line(4))).name
    if not encoding.startswith("utf-8"):
        stream = Stream(pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8"), stream.name, stream)
    if stream.peek_line(3) == codecs.BOM_UTF8:
        stream.read(3)
    return stream
