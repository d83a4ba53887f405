import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import av
import psutil
import pytest

from sim2arm.core.errors import RunError
from sim2arm.core.settings import read_toml, to_toml
from sim2arm.launch.runtimes import distributed
from sim2arm.launch.train_config import TrainConfig
from sim2arm.reports.metrics import read_metrics

SHORT = """
task = "lift"
steps = 45000
agent.demonstrations = 64
evaluation = {every_steps = 20000, episodes = 8, final_episodes = 40}
"""
TINY = """
steps = 6000
episode_steps = 40
actors = {state_simulations = 8, vision_simulations = 8}
evaluation.final_episodes = 2
[agent]
demonstrations = 4
network = {encoder_channels = [4, 4, 4], latent_size = 8, vision_width = 8, state_width = 8}
"""


def wait_for(condition, timeout_s):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def alive(processes):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if running(process)]


@pytest.mark.parametrize("runtime", ["launchpad", "single"])
def test_a_short_run_learns_and_leaves_everything_promised(sim2arm, tmp_path, runtime):
    run = tmp_path / "it's a run"
    (tmp_path / "short.toml").write_text(SHORT)
    result = sim2arm(
        "train", "--config", "short.toml", "--run-dir", run.name, "--runtime", runtime, cwd=tmp_path
    )
    assert all(
        re.match(r"Learning lift| *\d+% success", line) for line in result.stderr.splitlines()
    )
    assert f"{run.name}/report.html" in result.stdout

    # An untrained policy never lifts the cube.
    for name, least in [("teacher", 0.8), ("policy", 0.25)]:
        scores = sim2arm("evaluate", run / f"{name}.safetensors", "--episodes", 40, "--json")
        assert json.loads(scores.stdout)["strict_success"] >= least
    rows = read_metrics(run / "metrics.csv")
    last = [row for row in rows if "progress" in row][-1]
    assert last["steps"] >= 45_000 and last["replay_ratio"] == pytest.approx(7, rel=0.15)
    assert last["vision/mpo_gradient_norm"] > 0 and last["vision/cloning_gradient_norm"] > 0
    assert any("vision/strict_success" in row for row in rows)

    saved = read_toml(TrainConfig(), run / "config.toml")
    assert (saved.task, saved.runtime, saved.agent.demonstrations) == ("lift", runtime, 64)
    assert len(list(run.glob("checkpoints/*/policy.safetensors"))) == 2
    assert b"vision/cloning_loss" in next(run.glob("tensorboard/events*")).read_bytes()
    sources = re.findall(r'src="([^;"]*)', (run / "report.html").read_text())
    assert sources == ["data:video/mp4", "data:image/svg+xml", "data:image/png"]
    with av.open(str(run / "video.mp4")) as video:
        assert video.streams.video[0].frames == 200


def test_a_seed_gives_the_same_policy_in_the_single_runtime(sim2arm, tmp_path):
    (tmp_path / "tiny.toml").write_text(TINY)
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        flags = ["--config", "tiny.toml", "--runtime", "single", "--seed", seed]
        sim2arm("train", "--run-dir", name, *flags, cwd=tmp_path)
    for file in ("policy.safetensors", "teacher.safetensors"):
        a, b, c = ((tmp_path / name / file).read_bytes()[-1000:] for name in "abc")
        assert a == b != c


def test_a_node_that_raises_ends_the_run_with_its_traceback(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    from broken_job import BrokenActor

    (tmp_path / "config.toml").write_text(to_toml(TrainConfig().resolved()))
    before = set(psutil.Process().children(recursive=True))
    with pytest.raises(
        RunError, match=r"(?s)node \w+_actor_\d exited.*Traceback.*the actor's own words"
    ):
        distributed.run(BrokenActor(tmp_path, time.time()), print)
    assert not alive(set(psutil.Process().children(recursive=True)) - before)


@pytest.mark.parametrize(
    ("victim", "number", "status", "message"),
    [
        ("command", signal.SIGINT, 130, "Interrupted"),
        ("command", signal.SIGKILL, -9, ""),
        ("replay", signal.SIGKILL, 1, "node replay was killed by SIGKILL"),
    ],
)
def test_no_process_outlives_the_run(
    sim2arm_command, refused, tmp_path, victim, number, status, message
):
    run = tmp_path / "run"
    command = [sim2arm_command, "train", "--run-dir", run]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as train:
        try:
            replay_log = run / "logs" / "replay" / "0"
            wait_for(lambda: replay_log.exists() and "Started" in replay_log.read_text(), 120)
            family = psutil.Process(train.pid).children(recursive=True)
            nodes = {child.environ().get("SIM2ARM_NODE"): child.pid for child in family}
            assert {"replay", "learner", "evaluator", "state_actor_0"} < nodes.keys()
            assert "in use by another run" in refused("train", "--run-dir", run)
            os.kill(nodes.get(victim, train.pid), number)
            errors = train.communicate(timeout=30)[1]
        finally:
            train.kill()
    assert train.returncode == status and message in errors
    wait_for(lambda: not alive(family), 5)
    assert not (run / "policy.safetensors").exists()
