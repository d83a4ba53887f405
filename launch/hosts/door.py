"""The way from another host to a run: its folder, for a ticket, and then a tunnel to its replay."""

import contextlib
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...core.errors import RunError
from ...core.files import write_atomically
from .. import run_dir as files
from ..runtimes.ticket import Ticket, network_id, read_ticket
from .ssh import Ssh, from_home

_RETRY_S = 2.0
# A host that has never answered is more likely misnamed than away.
_FIRST_TRIES = 3
_SHARED = (files.CONFIG, files.SOURCES, f"{files.SOURCE}/policy.safetensors")


class Visit(NamedTuple):
    ticket: Ticket
    tunnel: subprocess.Popen | None

    @property
    def is_cut(self) -> bool:
        return self.tunnel is not None and self.tunnel.poll() is not None


class Door:
    def __init__(self, run: str, ssh: Ssh, copy: Path, patience_s: float, with_key: bool) -> None:
        """`run` is FOLDER or HOST:FOLDER. `copy` is given what nodes need of that folder."""
        host, colon, folder = run.partition(":")
        remote = colon and "/" not in host
        self._host, self._folder = (host, from_home(folder)) if remote else (None, run)
        self.run, self._ssh, self.copy, self.patience_s = run, ssh, copy, patience_s
        self._names, self._has_entered = _SHARED + (files.KEY,) * with_key, False

    def visits(self, meanwhile: Callable[[], None] = lambda: None) -> Iterator[Visit]:
        """One for each time that the run can be reached, until it has ended."""
        said, failures, deadline = "", 0, time.monotonic() + self.patience_s
        while True:
            try:
                if (visit := self._enter()) is None:
                    return
            except (RunError, _Absent) as problem:
                failures += isinstance(problem, RunError) and not self._has_entered
                if failures == _FIRST_TRIES or time.monotonic() > deadline:
                    raise RunError(f"Gave up on {self.run}: {problem}") from None
                if said != str(problem):
                    print(f"Waiting for {self.run}: {(said := str(problem))}", file=sys.stderr)
            else:
                with visit.tunnel or contextlib.nullcontext():
                    try:
                        yield visit
                    finally:
                        (self.copy / files.ADDRESS).unlink()
                        if visit.tunnel:
                            visit.tunnel.kill()
                said, deadline = "", time.monotonic() + self.patience_s
            meanwhile()
            time.sleep(_RETRY_S)

    def has_changed(self, visit: Visit) -> bool:
        """The run has ended, or has another server."""
        try:
            state = self._look()
        except RunError:
            return False
        except _Absent:
            return True
        return state is None or state[0].scope != visit.ticket.scope

    def touch(self, name: str) -> None:
        self._ssh.run(self._host, f"touch {self._path(name)}")

    def _enter(self) -> Visit | None:
        if (state := self._look()) is None:
            return None
        ticket, folder_host = state
        for name in self._names:
            if content := self._ssh.run(self._host, self._cat(name)):
                (self.copy / name).parent.mkdir(exist_ok=True)
                write_atomically(self.copy / name, content)
        tunnel, address = None, ticket.address
        # The robot's PC is seldom on the trusted network.
        if not (
            ticket.network == network_id() or (ticket.is_open and files.KEY not in self._names)
        ):
            direct = self._host is not None and folder_host == ticket.host
            host, via = (self._host or "", None) if direct else (ticket.host, self._host)
            user, at, _ = (via or "").rpartition("@")
            tunnel, address = self._ssh.tunnel(user + at + host, address, via)
        local = msgspec.structs.replace(ticket, address=address)
        write_atomically(self.copy / files.TICKET, msgspec.json.encode(local))
        write_atomically(self.copy / files.ADDRESS, address.encode())
        self._has_entered = True
        return Visit(ticket, tunnel)

    def _look(self) -> tuple[Ticket, str] | None:
        """The ticket and the name of the host that has the folder, unless the run has ended."""
        ended = f"test -e {self._path(files.ENDED)} && echo ended"
        lines = self._ssh.run(
            self._host, f"uname -n; {ended} || {self._cat(files.TICKET)}"
        ).splitlines()
        if len(lines) < 2:
            raise _Absent("it is not running.")
        return None if lines[1] == b"ended" else (read_ticket(lines[1]), os.fsdecode(lines[0]))

    def _cat(self, name: str) -> str:
        return f"if test -e {self._path(name)}; then cat {self._path(name)}; fi"

    def _path(self, name: str) -> str:
        return shlex.quote(os.path.join(".", self._folder, name))


class _Absent(Exception):
    pass
