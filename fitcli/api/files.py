"""Output files, which appear whole or not at all, and never in place of an input."""

import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

from fitcli.errors import DataError, UsageError


def _identity(file: str | int) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def check_outputs(inputs: Sequence[str], **outputs: str | None) -> None:
    """Standard output counts too, since `>> data.csv` would feed a file to itself."""
    read = {_identity(0 if path == "-" else path) for path in inputs} - {None}
    if sys.stdout is sys.__stdout__ and _identity(1) in read:
        raise UsageError("the output is redirected to one of the inputs", "write it to another file")
    paths = {f"--{option}": path for option, path in outputs.items() if path is not None}
    for option, path in paths.items():
        if _identity(path) in read:
            raise UsageError(f"{option} {path} would overwrite an input", "choose another name")
        if sys.stdout is sys.__stdout__ and _identity(1) and _identity(path) == _identity(1):
            raise UsageError(f"{option} {path} is where the report is redirected", "choose another name")
        if path in ("", "-") or os.path.isdir(path):
            raise UsageError(f"{option} needs the name of a file")
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise DataError(f"can't write {path}: its folder does not exist")
    if len(set(map(os.path.realpath, paths.values()))) < len(paths):
        raise UsageError(f"{' and '.join(paths)} name the same file")


@contextmanager
def atomic_file(path: str) -> Iterator[BinaryIO]:
    is_device = os.path.exists(path) and not os.path.isfile(path)
    target = path if is_device else os.path.realpath(path)
    draft = target if is_device else os.path.join(os.path.dirname(target), f".fitcli-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "wb" if is_device else "xb") as file:
            if _identity(target):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            if not is_device:
                file.flush()
                os.fsync(file.fileno())
        if not is_device:
            os.replace(draft, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(
            f"can't write {path}: {error.strerror}", "any earlier file of that name is unchanged"
        ) from error
    finally:
        with suppress(OSError):
            if not is_device:
                os.unlink(draft)
