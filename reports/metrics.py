"""A run's numbers over time, as CSV and for TensorBoard."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from tensorboardX import SummaryWriter

from ..core.files import write_atomically

Rows = list[dict[str, float]]


class MetricsLog:
    """One row a record, and one column a name. A cell is empty where a record lacks that name."""

    def __init__(self, csv_path: Path, tensorboard_dir: Path) -> None:
        self._path, self._columns = csv_path, ["seconds", "steps"]
        self._tensorboard = SummaryWriter(str(tensorboard_dir), flush_secs=10)
        self._rewrite([])

    def write(self, row: Mapping[str, float]) -> None:
        if new := sorted(set(row) - set(self._columns)):
            self._columns += new
            self._rewrite(read_metrics(self._path))
        with self._path.open("a", newline="") as file:
            csv.DictWriter(file, self._columns).writerow(_formatted(row))
        for name in row.keys() - {"steps"}:
            self._tensorboard.add_scalar(name, row[name], int(row["steps"]))

    def close(self) -> None:
        self._tensorboard.close()

    def _rewrite(self, rows: Rows) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, self._columns)
        writer.writeheader()
        writer.writerows(map(_formatted, rows))
        write_atomically(self._path, text.getvalue().encode())


def read_metrics(path: Path) -> Rows:
    with path.open(newline="") as file:
        return [{k: float(v) for k, v in row.items() if v} for row in csv.DictReader(file)]


def _formatted(row: Mapping[str, float]) -> dict[str, str]:
    return {
        name: f"{value:.0f}" if name == "steps" else f"{value:.6g}" for name, value in row.items()
    }
