"""OpenSSH: scripts on other hosts, and tunnels to them."""

import dataclasses
import re
import shlex
import socket
import subprocess
import tempfile

from ...core.errors import RunError, UserError

_ALIVE_PERIOD_S = 5


def check_host(host: str) -> str:
    """ssh puts a host's name into shell commands, such as a ProxyCommand."""
    if not re.fullmatch(r"(\w[\w.@-]*@)?\w[\w.:-]*", host):
        raise UserError(f"{host!r} is not a host. Give NAME or USER@NAME, as ssh takes it.")
    return host


def from_home(path: str) -> str:
    """ssh starts in the home folder, and a quoted ~ would not be expanded."""
    return path.removeprefix("~/")


@dataclasses.dataclass(frozen=True)
class Ssh:
    options: tuple[str, ...] = ()

    def command(self, host: str, *extra: str, silence_s: int = 15) -> list[str]:
        """It never asks a question, and gives up on a host that is silent for that long."""
        settings = {
            "BatchMode": "yes",
            "ConnectTimeout": 10,
            "ServerAliveInterval": _ALIVE_PERIOD_S,
            "ServerAliveCountMax": silence_s // _ALIVE_PERIOD_S,
        }
        ours = [f"-o{name}={value}" for name, value in settings.items()]
        return ["ssh", "-T", *extra, *self.options, *ours, check_host(host)]

    def shell(self, host: str, silence_s: int = 15) -> list[str]:
        """It takes its script on standard input, which no login shell gets to interpret."""
        return [*self.command(host, silence_s=silence_s), "bash", "-s"]

    def run(self, host: str | None, script: str, timeout_s: int = 60) -> bytes:
        """What the script prints there, or here. What a start-up file prints first is dropped."""
        try:
            result = subprocess.run(
                self.shell(host) if host else ["bash", "-s"],
                input=f"printf '\\0'\n{script}\n".encode(),
                capture_output=True,
                timeout=timeout_s,
            )
        except subprocess.TimeoutExpired:
            raise RunError(f"{host or 'The disk'} did not answer within {timeout_s} s.") from None
        if result.returncode:
            said = result.stderr.decode(errors="replace").strip()
            raise RunError(f"ssh to {host}: {said}" if host else said)
        return result.stdout.partition(b"\0")[2]

    def tunnel(self, host: str, address: str, via: str | None) -> tuple[subprocess.Popen, str]:
        """A process that ends with this one, and a local address that leads to the host's."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            local = f"127.0.0.1:{probe.getsockname()[1]}"
        # A shared connection would keep the port open after we had gone.
        extra = [f"-L{local}:{address}", "-oExitOnForwardFailure=yes", "-oControlPath=none"]
        if via:
            # Unlike -J, this gives the first hop our options too.
            hop = shlex.join(self.command(via)).replace("%", "%%")
            extra.append(f"-oProxyCommand={hop} -W '[%h]:%p'")
        pipe = subprocess.PIPE
        command = [*self.command(host, *extra), "echo ready; cat"]
        # ssh complains of each refused connection, and would fill a pipe.
        with tempfile.TemporaryFile() as said:
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=said)
            if b"ready\n" not in (process.stdout or ()):
                process.communicate()
                said.seek(0)
                raise RunError(f"ssh to {host}: {said.read().decode(errors='replace').strip()}")
        return process, local
