import json
import os
from types import SimpleNamespace

import pytest
from mines import ProjectDriver

from minewater import read_samples
from minewater.cli.main import main
from minewater.core.diagnostics import Translator
from minewater.jobs.identify import open_ledger, train_from_ledger
from minewater.report.views.demo import simulate_demo_mine

os.environ["MINEWATER_DEBUG"] = "1"
os.environ.pop("MINEWATER_LANG", None)


@pytest.fixture(scope="session", autouse=True)
def isolated_data_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINEWATER_FOLDER", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def demo_mine():
    """The simulated mine. Tests that use it check behaviour, not accuracy on real data."""
    return simulate_demo_mine(Translator())


@pytest.fixture(scope="session")
def ledger(demo_mine):
    return read_samples(demo_mine.ledger)


@pytest.fixture(scope="session")
def training(demo_mine, ledger):
    return train_from_ledger(open_ledger(ledger))


@pytest.fixture
def working_directory(tmp_path, monkeypatch, demo_mine, training):
    """A working directory with the tables of the demo mine, such as ledger.csv, and model.json."""
    for name in ("ledger", "inrush", "monitoring", "quality", "gauges", "streams", "demands"):
        (tmp_path / f"{name}.csv").write_bytes(getattr(demo_mine, name).content)
    (tmp_path / "model.json").write_bytes(training.model.to_json())
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(capfd):
    """A function that runs the command line in process, asserts its exit `status`, and returns its output."""

    def run_cli(*arguments, status=0):
        exit_code = main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        out = out.removeprefix("\ufeff")  # pytest captures to a file, so CSV output has a byte order mark
        assert exit_code == status, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if out.startswith("{") else None)

    return run_cli


@pytest.fixture
def project(tmp_path):
    """A project file that does not exist until its first import."""
    return ProjectDriver(tmp_path / "our.mine")
