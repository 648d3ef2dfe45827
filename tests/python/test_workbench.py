"""The package's functions, on models that are files. None of this needs a framework."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import mantissa
from mantissa import program
from mantissa.data import Signature, gather

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_it_imports_no_framework():
    script = "import sys, mantissa; assert not {'torch', 'keras', 'transformers'} & set(sys.modules)"
    subprocess.run(
        [sys.executable, "-B", "-c", script], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, check=True
    )


def test_a_run_its_tables_and_how_they_show():
    run = mantissa.train("example:saw-tooth", steps=60, layer_policies={"Dense": "mixed_bfloat16"})
    assert (run.id, run.status, len(run.steps())) == (1, "finished", 60)
    assert run.safety in ("safe", "unsafe", "inconclusive")
    assert "mixed_bfloat16" in {row["policy"] for row in run.probes()}
    assert [row["run"] for row in mantissa.runs()] == [mantissa.load_run().id] == [1]
    assert repr(run).startswith("Run 1, ")
    assert run.message.split()[0] in run._repr_html_()
    assert repr(mantissa.runs()).split()[:3] == ["run", "started", "title"]
    assert len(repr(run.steps()).splitlines()) == run.steps()._repr_html_().count("<tr>") == 42
    with pytest.raises(mantissa.MantissaError, match="no run 2"):
        mantissa.load_run(2)


def test_a_refusal_is_an_exception_with_the_programs_message(monkeypatch):
    with pytest.raises(mantissa.MantissaError, match="mixed_float17"):
        mantissa.train("example:saw-tooth", policy="mixed_float17")
    with pytest.raises(mantissa.ModelError, match="a dict"):
        mantissa.advise({}, {})
    with pytest.raises(TypeError, match="batchsize"):
        mantissa.train("example:saw-tooth", batchsize=3)
    monkeypatch.setenv("QT_QPA_PLATFORM", "none")
    with pytest.raises(mantissa.MantissaError, match="no display"):
        mantissa.window()
    monkeypatch.setenv("MANTISSA", "missing")
    with pytest.raises(mantissa.ProgramNotFoundError):
        mantissa.runs()


def test_ctrl_c_stops_a_run_so_that_it_can_be_resumed():
    def interrupt():
        while not any(run["steps"] for run in mantissa.runs()):
            time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    mantissa.train("example:saw-tooth", steps=0)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        mantissa.train("example:saw-tooth", steps=10**9, epochs=10**9)
    assert (mantissa.runs()[-1]["status"], mantissa.runs()[-1]["resumable"]) == ("stopped", True)


def test_export_replaces_only_its_own_files_and_advice_follows():
    model, data = FIXTURES / "keras/3.16/rmsprop.keras", dict(np.load(FIXTURES / "keras/3.16/rmsprop.data.npz"))
    Path("mine.data.npz").write_text("mine")
    with pytest.raises(mantissa.MantissaError, match="would be replaced"):
        mantissa.export(model, "mine.mantissa", data)
    assert [path.name for path in Path().iterdir()] == ["mine.data.npz"]
    Path("here").mkdir()
    for _ in range(2):
        mantissa.export(model, "here/my.mantissa", data, policy="mixed_bfloat16")
    Path("here").rename("there")
    assert mantissa.train("there/my.mantissa", steps=2).fields["policy"] == "mixed_bfloat16"

    progress = []
    program.run("advise", "there/my.mantissa", "--inference", "--progress", on_line=progress.append)
    assert 0 < progress[0]["progress"] < 1
    advice = mantissa.advise(
        "there/my.mantissa", {name: 1e6 * x if name == "x" else x for name, x in data.items()}, inference=True
    )
    assert advice.safety == "unsafe"
    assert advice.layers and all(layer in repr(advice) and layer in advice._repr_html_() for layer in advice.layers)


def test_every_form_of_data_gives_the_same_arrays():
    x, y = np.arange(24.0).reshape(6, 4), np.arange(6)

    class Indexed:
        def __len__(self):
            return 3

        def __getitem__(self, i):
            return x[2 * i : 2 * i + 2], y[2 * i : 2 * i + 2]

    class Rows(list):
        column_names = ("x", "y", "text")

    rows = Rows({"x": row.tolist(), "y": int(label), "text": "words"} for row, label in zip(x, y, strict=True))
    batches = [{"x": x[:4], "y": y[:4]}, {"x": x[4:], "y": y[4:]}]
    for data in [{"x": x, "y": y}, (x, y), [x, y], ({"x": x}, y), batches, iter(batches), Indexed(), rows]:
        arrays = gather(data, Signature(["x"]))
        assert list(arrays) == ["x", "y"]
        assert np.array_equal(arrays["x"], x) and np.array_equal(arrays["y"], y)
    assert gather([x[:3], x[3:]], Signature(["x"]))["x"].shape == (6, 4)
    assert list(gather(((x, x), y), Signature(["a", "b"]))) == list(gather((x, x, y), Signature(["a", "b"])))
    assert len(gather(iter(lambda: (x, y), None), Signature(["x"]), rows=20)["y"]) == 20


def test_sequences_are_padded_only_under_a_mask():
    rows = {"input_ids": [[5, 6, 7], [8]], "labels": [[1], [2, 3]]}
    arrays = gather(rows | {"attention_mask": [[1, 1, 1], [1]]}, Signature(["input_ids"], pad_token_id=9))
    assert {name: array.tolist() for name, array in arrays.items()} == {
        "input_ids": [[5, 6, 7], [8, 9, 9]],
        "labels": [[1, -100], [2, 3]],
        "attention_mask": [[1, 1, 1], [1, 0, 0]],
    }
    for data, said in [
        (rows, "differ in shape"),
        ({"a": [1, 2], "b": [1]}, "a has 2, b has 1"),
        ({"text": ["a"]}, "tokenized"),
        ([], "no rows"),
    ]:
        with pytest.raises(mantissa.DataError, match=said):
            gather(data, Signature(["x"]))
