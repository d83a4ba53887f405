"""Files of each format version. They are never made anew: every release must open them."""

from pathlib import Path

import numpy as np

from sim2arm.agents import load_policy
from sim2arm.replay.episodes import read_episode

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
