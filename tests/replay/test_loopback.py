"""Reverb's port, as seen from a second network namespace that this test makes."""

import subprocess
import sys

from sim2arm.launch.runtimes.launcher import environment

# Runs as root of its own user and network namespace, joined to the stranger's by a veth pair.
HOST = r"""
import os, socket, subprocess, sys, time
import reverb
from sim2arm.replay import loopback, reverb_tables

STRANGER = '''
import socket, sys
print("ready", flush=True)
for line in sys.stdin:
    try:
        if line.strip() == "read":
            while link.recv(4096):
                pass
            print("dropped", flush=True)
        else:
            link = socket.create_connection(("10.213.0.1", int(line)), timeout=5)
            print("connected", flush=True)
    except OSError as error:
        print(type(error).__name__, flush=True)
'''
stranger = subprocess.Popen(
    ["unshare", "--net", sys.executable, "-c", STRANGER],
    stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1,
)
stranger.stdout.readline()
inside = f"nsenter --target {stranger.pid} --net"
for command in [
    "ip link set lo up",
    f"ip link add here type veth peer name there netns {stranger.pid}",
    "ip address add 10.213.0.1/24 dev here",
    "ip link set here up",
    "ip link add spare up type bridge",
    f"{inside} ip address add 10.213.0.2/24 dev there",
    f"{inside} ip link set there up",
]:
    subprocess.run(command.split(), check=True)

def ask(request):
    print(request, file=stranger.stdin)
    print(stranger.stdout.readline().strip(), flush=True)

unguarded = reverb.Server([reverb.Table.queue("queue", 1)])
ask(unguarded.port)
loopback.confine(unguarded.port)
ask("read")
ours = reverb_tables.serve([], [])
ask(ours.port)
records = reverb_tables.ReverbRecords(f"127.0.0.1:{ours.port}")
records.put("local")
print(records.get(), flush=True)
trusted, elsewhere = (reverb_tables.serve([], [], None, name) for name in ("here", "spare"))
ask(trusted.port)
ask(elsewhere.port)
reverb_tables.ReverbRecords(f"{loopback.interface_address('here')}:{trusted.port}").put("own")
os._exit(0)
"""


def test_strangers_are_refused_or_dropped_and_local_clients_served():
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-c", HOST]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment())
    expected = ["connected", "dropped", "ConnectionRefusedError", "local"]
    expected += ["connected", "ConnectionRefusedError"]
    assert (result.stdout.split(), result.returncode) == (expected, 0), result.stderr
