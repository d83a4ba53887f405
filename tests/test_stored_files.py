"""Files of each format version. They are never made anew: every release must open them."""

import shutil
import time
from pathlib import Path

import numpy as np
import safetensors.numpy

from sim2arm.agents import load_policy
from sim2arm.launch.checkpoints import Checkpoints
from sim2arm.launch.stage1 import Stage1
from sim2arm.replay.episodes import read_episode
from sim2arm.replay.memory import MemoryReplay, MemoryWeights

FORMAT_1 = Path(__file__).parent / "stored" / "format1"


def test_a_format_1_policy_repeats_the_actions_of_its_format_1_episode():
    info, arrays = read_episode(FORMAT_1 / "episode-000000.safetensors")
    assert (info.steps, info.task, info.ending) == (3, "stack", "time limit")
    actions = load_policy(FORMAT_1 / "policy.safetensors")(arrays)
    np.testing.assert_allclose(actions[:-1], arrays["action"], atol=1e-4)


def test_a_format_1_teacher_acts_as_it_did_and_keeps_its_critic():
    teacher = load_policy(FORMAT_1 / "teacher.safetensors")
    action = teacher({"state": np.linspace(-1, 1, 58)})
    np.testing.assert_allclose(action, [0.0289, -1.0, -0.4118, 1.0, 0.2374], atol=1e-4)
    assert teacher.critic["features"]["w"].shape == (58, 8)


def test_a_format_2_policy_corrects_frames_as_it_did():
    arrays = read_episode(FORMAT_1 / "episode-000000.safetensors").arrays
    policy = load_policy(FORMAT_1.with_name("format2") / "policy.safetensors")
    latent = policy.networks.latent(policy.output(arrays))[0, :4]
    np.testing.assert_allclose(latent, [-0.546, -0.0088, -0.6667, -0.1036], atol=2e-3)


def test_a_format_1_checkpoint_resumes_with_its_state_and_replay(tmp_path):
    run = shutil.copytree(FORMAT_1.with_name("checkpoint1"), tmp_path / "run")
    assert Checkpoints(run).verified().steps == 80
    job = Stage1(run, time.time())
    replay, weights = MemoryReplay(job.tables(), 0), MemoryWeights()
    next(job.learn(replay, weights))
    returns = np.unique(replay.sample("shared", 20)["reward"].sum(axis=1))
    np.testing.assert_allclose(returns, [0.851102, 1.921586], atol=1e-5)
    assert weights.latest("vision").version == 80

    job.save()
    old, new = map(safetensors.numpy.load_file, sorted(run.glob("resume/state-*")))
    np.testing.assert_equal(new, old)
