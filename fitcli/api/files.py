"""Output files, which appear whole or not at all, and never in place of an input."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

from fitcli.errors import DataError, UsageError

_MOST_LINKS = 40  # in a chain, as Linux allows
_FORMATS = {"save": "json", "trace": "csv"}
_PICTURES = "png svg pdf jpg jpeg gif bmp tif tiff webp avif heic eps ps emf wmf"
_TABLES_AND_PAGES = "csv tsv json jsonl ndjson parquet feather arrow xlsx xls ods html htm md tex doc docx"
_OTHER_KINDS = "gz bz2 xz zst zip tar pkl pickle joblib rds rdata npy npz mat h5 onnx xml yaml yml toml"

_drafts: set[str] = set()


def identity(file: str | int) -> tuple[int, int] | None:
    """What all the names of a regular file share; None for anything else. - is standard input."""
    try:
        status = os.stat(0 if file == "-" else file)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _descriptor_path(path: str) -> str | None:
    """The entry in a process's folder of open files to which a path such as /dev/stderr leads."""
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        folder = os.path.realpath(folder)
        if name.isdecimal() and re.fullmatch(r"/dev/fd|/proc/\d+(/task/\d+)?/fd", folder):
            return os.path.join(folder, name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def descriptor_named(path: str) -> int | None:
    """2 for /dev/stderr, 3 for /dev/fd/3, and None for a path that names no descriptor of this process."""
    entry = _descriptor_path(path)
    if entry and entry.startswith(("/dev/fd/", os.path.realpath("/proc/self") + "/")):
        return int(os.path.basename(entry))
    return None


def check_outputs(inputs: Sequence[str], **outputs: str | None) -> None:
    """Refuse, before any work, what should not be written. Each output is given by the name of its option."""
    paths = {option: path for option, path in outputs.items() if path is not None}
    read = set(map(identity, inputs)) - {None}
    for option, path in paths.items():
        if path in ("", "-") or "\0" in path or os.path.isdir(path):
            raise UsageError(f"--{option} needs the name of a file")
        if identity(path) in read:
            raise UsageError(f"--{option} {path} would overwrite an input", "choose another name")
    if len(set(map(os.path.realpath, paths.values()))) < len(paths):
        raise UsageError(f"{' and '.join(f'--{option}' for option in paths)} name the same file")
    for option, path in paths.items():
        if option in _FORMATS:
            _check_ending(option, path)
        _check_writable(path)


def _check_ending(option: str, path: str) -> None:
    """Refuse a name such as fit.png for a file that would hold JSON or CSV."""
    ending, own = os.path.splitext(path)[1][1:].lower(), _FORMATS[option]
    if ending == own:
        return
    if ending in _PICTURES.split():
        hint = "--figure writes the plots as SVG, PNG or PDF"
    elif ending in _TABLES_AND_PAGES.split():
        hint = f"end the name in .{own}; for the report itself, choose a --format and redirect the output"
    elif ending in _OTHER_KINDS.split():
        hint = f"end the name in .{own}"
    else:
        return
    raise UsageError(f"--{option} writes {own.upper()}, but {path} names another kind of file", hint)


def _check_writable(path: str) -> None:
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise DataError(f"can't write {path}: its folder does not exist")
    if _descriptor_path(path):
        if not os.path.exists(path):  # its number would go to the next file that is opened
            raise DataError(f"can't write {path}: it is not open")
    elif os.path.isfile(path):
        # A rename asks nothing of the file that it replaces, and root may write to any.
        anyone_may_write = os.stat(path).st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)
        if not (anyone_may_write and os.access(path, os.W_OK)):
            raise DataError(f"can't write {path}: it is read-only", "choose another name, or make it writable")


@contextmanager
def atomic_file(path: str) -> Iterator[BinaryIO]:
    """A pipe, a device or a file that is already open can't be replaced, so it is added to."""
    _check_writable(path)
    is_stream = _descriptor_path(path) is not None or (os.path.exists(path) and not os.path.isfile(path))
    try:
        with _stream(path) if is_stream else _replacement(os.path.realpath(path)) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        hint = "" if is_stream else "any earlier file of that name is unchanged"
        raise DataError(f"can't write {path}: {error.strerror}", hint) from error


def _stream(path: str) -> BinaryIO:
    descriptor = descriptor_named(path)
    if descriptor is not None and os.get_blocking(descriptor):
        return open(os.dup(descriptor), "wb")  # which shares its position, so later messages come after
    return open(path, "ab")


@contextmanager
def _replacement(target: str) -> Iterator[BinaryIO]:
    """A draft beside the target, which is renamed over it only once it is whole."""
    draft = os.path.join(os.path.dirname(target), f".fitcli-{os.urandom(6).hex()}.tmp")
    _drafts.add(draft)
    try:
        with open(draft, "xb") as file:
            if os.path.isfile(target):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with suppress(OSError):
            os.unlink(draft)
        _drafts.remove(draft)


def remove_drafts() -> None:
    """Removes the files that are half written, for a process that is about to end."""
    for draft in list(_drafts):
        with suppress(OSError):
            os.unlink(draft)
