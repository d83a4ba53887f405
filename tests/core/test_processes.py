import subprocess
import sys

SCRIPT = """
import os, subprocess, threading, time
from sim2arm.core.processes import give_way_to
robot, other = (subprocess.Popen(["sleep", "30"]) for _ in range(2))
thread = threading.Thread(target=time.sleep, args=(30,), daemon=True)
thread.start()
before = os.nice(0)
give_way_to(robot.pid)
print(before, *(os.getpriority(0, each) for each in (robot.pid, other.pid, 0, thread.native_id)))
robot.kill(), other.kill()
"""


def test_every_thread_and_every_other_child_gives_way():
    before, robot, *others = subprocess.check_output([sys.executable, "-c", SCRIPT]).split()
    assert robot == before and others == [b"19"] * 3
