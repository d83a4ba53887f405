"""Files that are whole or absent, and folders that one process writes at a time."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from .errors import UserError

LOCK = ".lock"
_PARTIAL = ".partial-"


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a path to write, which replaces `path` if the block ends without an error."""
    partial = path.with_name(f"{_PARTIAL}{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        _sync(partial)
        partial.replace(path)
        _sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yields a folder to fill, which becomes `path` if the block ends without an error."""
    path = path.resolve()
    if path.is_file() or (path.exists() and any(path.iterdir())):
        raise UserError(f"{path} is not empty. Choose a new folder.")
    partial = path.with_name(f"{_PARTIAL}{uuid.uuid4().hex}.d")
    try:
        partial.mkdir(parents=True)
        yield partial
        partial.replace(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(content)


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Makes the folder if need be and locks it. Clears what a killed writer left half-written."""
    lock = filelock.FileLock(folder / LOCK, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"{folder} is in use by another run. Choose another folder.") from None
    except OSError as error:
        raise UserError(f"Cannot write in {folder}: {error.strerror}.") from error
    try:
        clear_partial_files(folder)
        yield
    finally:
        lock.release()


def clear_partial_files(folder: Path) -> None:
    for partial in folder.glob(f"{_PARTIAL}*"):
        if not partial.is_dir():
            partial.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
