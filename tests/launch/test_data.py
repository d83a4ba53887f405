import json
import shutil
import sys
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet as parquet
import pytest
from PIL import Image

from sim2arm.envs.config import EnvConfig
from sim2arm.launch.cli import main
from sim2arm.replay.episodes import appending, assembled, episode_files, read_episode
from sim2arm.replay.lerobot import writing
from sim2arm.robot.episodes import describe

# By lerobot 0.7.1, from two of our simulated episodes: see benchmarks/lerobot_check.py.
WRITTEN = Path(__file__).parents[1] / "replay" / "lerobot_written"
CAMERAS = ["--cameras", "East", "west"]
STATE = ["--state", "state:x_mm,2,Z_mm,yaw", "gripper", "--state-scale", *3 * ["1e-3"], "1", "1"]
FLAGS = [*CAMERAS, *STATE, "--action", "action"]
DATA = "data/chunk-000/file-000.parquet"


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(WRITTEN, "theirs")


def made_up(folder, *spoilers):
    info, generator = describe(EnvConfig(), "stand-in", "", 1.0, 30, ""), np.random.default_rng(0)
    with appending(Path(folder), info.spec) as writer:
        for spoil in spoilers:
            rows = {
                "pixels": generator.integers(0, 255, (31, 2, 64, 64, 3)),
                "proprio": np.linspace((0.5, 0, 0.1, 0, 0), (0.6, 0, 0.2, 0, 0.08), 31),
                "camera_pose": [info.spec.camera_poses] * 31,
                "action": generator.normal(0, 1, (30, 5)).clip(-1, 1),
            }
            episode = assembled(info, rows)
            for key, where, value in spoil:
                episode.arrays[key][where] = value
            writer.write(episode)


def read(folder):
    return [read_episode(path) for path in episode_files(Path(folder)).values()]


def test_info_flags_each_fault_where_it_is_and_draws_it(capsys):
    frozen, stuck = ("pixels", np.s_[9:15, 1], 7), ("action", np.s_[1:, 2], -1)
    late = ("time_s", np.s_[20:], np.arange(22, 33) / 20)
    still = [("pixels", np.s_[:], 7), ("proprio", np.s_[:], 0.5)]
    made_up("ours", [], [frozen], [late], [stuck], still)
    main(["data", "info", "ours", "--json"])
    facts = json.loads(capsys.readouterr().out)
    assert (facts["episodes"], facts["steps"]) == (5, 150)
    assert facts["frozen_frames"] == {"1": "camera 1 from step 9 to 14"}
    assert facts["dropped_steps"] == {"2": "2, first after step 19"}
    assert facts["saturated_actions"] == {"3": "z in 97% of steps"}
    rows = np.split(np.asarray(Image.open(facts["sheet"]), int), 5)
    assert [np.ptp(row[:16], axis=-1).any() for row in rows] == [False, True, True, True, False]


def test_a_dataset_that_lerobot_wrote_is_mapped_cropped_and_resized():
    main(["data", "import", "theirs", "--out", "ours", *FLAGS])
    rows, (_, (info, arrays)) = parquet.read_table(WRITTEN / DATA).to_pydict(), read("ours")
    assert (info.task, info.steps) == ("stack", 11)
    np.testing.assert_array_equal(arrays["action"], np.float32(rows["action"][12:23]))
    yaw, *position_mm = np.transpose(rows["observation.state"][12:])
    expected = [*np.divide(position_mm, 1000), yaw, rows["observation.gripper"][12:]]
    np.testing.assert_allclose(arrays["proprio"].T, expected, rtol=1e-6)
    with av.open(str(next(WRITTEN.glob("videos/*east/*/*")))) as video:
        frames = np.array([frame.to_ndarray(format="rgb24") for frame in video.decode()])
    halved = frames[12:, :, 16:-16].reshape(12, 64, 2, 64, 2, 3).mean(axis=(2, 4))
    np.testing.assert_allclose(arrays["pixels"][:, 0], halved, atol=1.01)


def edit_info(**values):
    path = Path("theirs/meta/info.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def cut(pattern):
    path = next(Path("theirs").glob(pattern))
    path.write_bytes(path.read_bytes()[:-3000])


@pytest.mark.parametrize(
    ("spoil", "flags", "message"),
    [
        (None, [], "observation.images.west, observation.images.east. Name 2"),
        (None, ["--cameras", "west", "west"], "Name 2 of those"),
        (None, CAMERAS, "--state is needed: it must pick x,y,z,yaw,opening"),
        (None, [*FLAGS, "--state", "state"], "--state gives 4 numbers"),
        (None, [*FLAGS, "--action", "action:v_x"], "Did you mean 'vx'"),
        (None, [*FLAGS, "--state-scale", *5 * "1"], "state's x runs from 486"),
        (None, [*FLAGS, "--action-scale", *5 * "9"], "action's x runs from"),
        (lambda: edit_info(fps=30), FLAGS, "runs at 30 Hz, and the cell at 20"),
        (lambda: edit_info(codebase_version="v2.1"), FLAGS, "format v2.1"),
        (lambda: edit_info(total_episodes=3), FLAGS, "lists 2 of 3"),
        (lambda: edit_info(data_path="../theirs/" + DATA), FLAGS, "outside the dataset"),
        (lambda: edit_info(data_path="{file_index.real}"), FLAGS, "not a pattern"),
        (lambda: shutil.rmtree("theirs/videos"), FLAGS, "file-000.mp4 is missing"),
        (lambda: shutil.rmtree("theirs/meta"), FLAGS, "no meta/info.json"),
        (lambda: cut(DATA), FLAGS, "Cannot read theirs/data"),
        (lambda: cut("videos/*/*/*"), FLAGS, "Cannot read theirs/videos"),
    ],
)
def test_what_is_missing_or_ambiguous_is_named_and_nothing_is_added(refused, spoil, flags, message):
    made_up("ours", [])
    spoil and spoil()
    assert message in refused("data", "import", "theirs", "--out", "ours", *flags)
    assert len(read("ours")) == 1


def test_an_export_has_lerobots_layout_and_reads_without_its_remainders(monkeypatch):
    monkeypatch.setattr(writing, "_FILE_MB", 1)
    made_up("ours", [], [], [])
    main(["data", "export", "ours", "--lerobot", "out"])
    assert len(list(Path("out").glob("data/*/*"))) == 2
    ours, theirs = (json.loads(Path(x, "meta/info.json").read_text()) for x in ("out", "theirs"))
    assert ours.keys() == theirs.keys() and ours["total_frames"] == 90
    ours, theirs = (json.loads(Path(x, "meta/stats.json").read_text()) for x in ("out", "theirs"))
    assert ours["action"].keys() == theirs["action"].keys()
    shutil.rmtree("out/meta/sim2arm")
    main(["data", "import", "out", "--out", "again"])
    for (_, before), (_, after) in zip(read("ours"), read("again"), strict=True):
        for key in ("pixels", "proprio", "action"):
            np.testing.assert_array_equal(after[key], before[key][:-1])


def test_an_export_overwrites_nothing(refused):
    made_up("ours", [])
    assert "theirs is not empty" in refused("data", "export", "ours", "--lerobot", "theirs")


def test_a_missing_extra_is_named(refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.delitem(sys.modules, "sim2arm.replay.lerobot.writing")
    assert 'pip install ".[lerobot]"' in refused("data", "export", "ours", "--lerobot", "out")
