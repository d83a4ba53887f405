"""A run's folder: what is in it, and who may write there."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from ..core.errors import UserError

CONFIG = "config.toml"
METRICS = "metrics.csv"
REPORT = "report.html"
VIDEO = "video.mp4"
CHECKPOINTS = "checkpoints"
TENSORBOARD = "tensorboard"
LOGS = "logs"

_LOCK = ".lock"


@contextlib.contextmanager
def claim(run_dir: Path) -> Iterator[None]:
    """Holds a new or empty folder for one run."""
    filled = UserError(f"{run_dir} already holds files. Choose another --run-dir, or remove it.")
    lock = filelock.FileLock(run_dir / _LOCK, blocking=False)
    try:
        run_dir.mkdir(parents=True, exist_ok=True)
        if _has_files(run_dir) and not (run_dir / _LOCK).exists():
            raise filled
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"{run_dir} is in use by another run. Choose another --run-dir.") from None
    except OSError as error:
        raise UserError(f"Cannot use {run_dir} as a run's folder: {error.strerror}.") from error
    try:
        if _has_files(run_dir):
            raise filled
        yield
    finally:
        lock.release()


def _has_files(folder: Path) -> bool:
    return any(path.name != _LOCK for path in folder.iterdir())
