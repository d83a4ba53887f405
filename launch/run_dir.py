"""A run's folder: what is in it, and who may write there."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import UserError
from ..core.files import LOCK, exclusive

CONFIG = "config.toml"
METRICS = "metrics.csv"
REPORT = "report.html"
VIDEO = "video.mp4"
CHECKPOINTS = "checkpoints"
TENSORBOARD = "tensorboard"
LOGS = "logs"


@contextlib.contextmanager
def claim(run_dir: Path) -> Iterator[None]:
    """Holds a new or empty folder for one run."""
    # Somebody else's folder is refused before even a lock file is put there.
    if run_dir.is_dir() and not (run_dir / LOCK).exists():
        _check_empty(run_dir)
    with exclusive(run_dir):
        _check_empty(run_dir)
        yield


def _check_empty(run_dir: Path) -> None:
    if any(path.name != LOCK for path in run_dir.iterdir()):
        raise UserError(f"{run_dir} already holds files. Choose another --run-dir, or remove it.")
