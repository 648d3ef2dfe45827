import os
from pathlib import Path

import pytest

import mantissa
from mantissa import program

os.environ.setdefault("MANTISSA", str(Path(__file__).parents[2] / "build/bin/mantissa"))
os.environ.setdefault("KERAS_BACKEND", "jax")


@pytest.fixture(autouse=True)
def own_folder_and_store(tmp_path, monkeypatch):
    monkeypatch.setenv("MANTISSA_STORE", str(tmp_path / "runs.sqlite"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_warning_from_mantissa(recwarn):
    """Watching turns its own errors into warnings, which would let a test pass that should not."""
    yield
    assert [str(each.message) for each in recwarn if each.category.__name__ == "MantissaWarning"] == []


@pytest.fixture
def empty_store():
    """A store cannot be listed while another process is still creating it."""
    program.run("delete", mantissa.train("example:saw-tooth", steps=1).id, as_json=False)
