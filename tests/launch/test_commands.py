import json
import subprocess
import sys
from importlib import resources

import av
import pytest

from sim2arm.launch.train_config import ActorsConfig, TrainConfig

TEACHER = resources.files("sim2arm.agents") / "pretrained" / "stack" / "teacher.safetensors"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "Did you mean 'train'"),
        (["train", "--task", "stak"], "Did you mean 'stack'"),
        (["train", "--minutes", "0"], "minutes is 0"),
        (["train", "--stesp", "5"], "--steps"),
        (["train", "--config", "absent.toml"], "Cannot read absent.toml"),
        (["train", "--cell.workspace-high-m", "1.4", "0.2", "0.3"], "cannot reach"),
        (["evaluate", "absent.safetensors"], "no policy file"),
        (["evaluate", "."], "is a folder"),
        (["evaluate", "pretrained:stak"], "Did you mean 'pretrained:stack'"),
        (["evaluate", "expert", "--episodes", "0"], "episodes is 0"),
        (["evaluate", "expert", "--video", "film.txt"], "must end in .mp4"),
        (["evaluate", TEACHER, "--task", "lift"], "trained on 'state' of shape (58,)"),
    ],
)
def test_a_mistake_exits_2_and_writes_nothing(refused, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert message in refused(*arguments)
    assert not list(tmp_path.iterdir())


def test_a_filled_folder_is_left_alone(root, tmp_path):
    (tmp_path / "policy.safetensors").write_text("mine")
    command = [sys.executable, root / "launch" / "local_sim.py", "--run-dir", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and "already holds files" in result.stderr
    assert "Traceback" not in result.stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("policy.safetensors", "mine")
    ]


def test_evaluate_prints_one_json_object_and_films_without_opengl(sim2arm, tmp_path, monkeypatch):
    monkeypatch.delenv("MUJOCO_GL")
    result = sim2arm(
        "evaluate", "pretrained:stack", "--video", "--episodes", 3, "--json", cwd=tmp_path
    )
    scores = json.loads(result.stdout)
    assert scores.keys() == {"episodes", "success", "strict_success", "interval"}
    assert scores["episodes"] == 3 and scores["interval"][0] < scores["strict_success"]
    with av.open(str(tmp_path / "video.mp4")) as video:
        assert video.streams.video[0].frames == 200


def test_doctor_passes_here(sim2arm):
    lines = sim2arm("doctor").stdout.splitlines()
    assert len(lines) >= 6 and all(line.startswith("ok") for line in lines)


def test_bench_gives_its_four_figures(sim2arm):
    figures = json.loads(sim2arm("bench", "--json", "--seconds", 0, "--simulations", 2).stdout)
    names = ("state_steps", "pixel_steps", "render_pairs", "learner_samples")
    assert figures.keys() == {f"{name}_per_s" for name in names} and min(figures.values()) > 0


def test_actors_are_sized_to_the_machine_unless_given(monkeypatch):
    monkeypatch.setattr("sim2arm.launch.train_config.core_count", lambda: 16)
    assert TrainConfig().resolved().actor_roles() == ["state"] * 2 + ["vision"] * 4
    assert TrainConfig(runtime="single").resolved().actor_roles() == ["state", "vision"]
    assert TrainConfig(actors=ActorsConfig(0, 3)).resolved().actor_roles() == ["vision"] * 3


def test_a_given_budget_replaces_the_default_one():
    assert TrainConfig().resolved().minutes < 15
    assert TrainConfig(minutes=60).resolved().steps is None
    assert TrainConfig(steps=10).resolved().minutes is None
