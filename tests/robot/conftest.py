import runpy
from pathlib import Path

import pytest

fake_sawyer = runpy.run_path(Path(__file__).parent / "fake_sawyer" / "remote.py")["fake_sawyer"]


@pytest.fixture(scope="module")
def running_fake(tmp_path_factory):
    with fake_sawyer(tmp_path_factory.mktemp("fake")) as remote:
        yield remote


@pytest.fixture
def fake(running_fake):
    running_fake.restart(0, ["shuffled joints", "clock offset"])
    yield running_fake
    assert running_fake.report()["offences"] == []


@pytest.fixture
def rethink_fake(tmp_path):
    with fake_sawyer(tmp_path, "rethink") as remote:
        yield remote
