"""Facts about this machine."""

import os
import sys


def core_count() -> int:
    """The cores that this process may use, which Slurm or taskset may make fewer than all."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
