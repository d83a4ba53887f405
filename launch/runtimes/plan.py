"""What a Launchpad program is made of."""

import os
import signal
import traceback
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ...core.processes import end_with_parent


class Plan(NamedTuple):
    nodes: Mapping[str, Callable[[], None]]
    """Each runs in its own process, and should never return."""
    answers: Iterable[Any] = ()
    """JSON values for whoever launched the program."""


def run_node(node: Callable[[], None], launcher_pid: int) -> None:
    # Launchpad would leave nodes running if the launcher were killed.
    end_with_parent(launcher_pid, signal.SIGKILL)
    # Launchpad's handler would wait for ever on a node that is blocked in Reverb.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        node()
    except Exception:
        # Unwinding would run Reverb's destructors, which wait for calls that may never finish.
        traceback.print_exc()
        os._exit(1)
