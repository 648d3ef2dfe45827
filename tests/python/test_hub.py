"""`mantissa export-model`, held to what `transformers` does with the same model."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mantissa import DataError, MantissaWarning, hub, hub_text, program

transformers = pytest.importorskip("transformers")
sys.path.append(str(Path(__file__).parents[1] / "language_models"))
tiny_models = pytest.importorskip("tiny_models")

PROSE = "\n".join([tiny_models.TEXT] * 4)
PAIRS = "\n".join(f"{source}\t{target}" for source, target in tiny_models.PAIRS.items())


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    return tiny_models.save("gpt2", tmp_path_factory.mktemp("gpt2"))


def written(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def decoded_in_float32(project, prompt, length):
    twin = program.run("predict", project, f"--text={prompt}", f"--length={length}")[-1]
    return {"ids": twin["ids"], "text": twin["text"]}


@pytest.mark.parametrize(("family", "note"), [("llama", ""), ("t5", "1 of the 4 pairs are cut"), ("bart", "not pairs")])
def test_a_moved_project_has_the_loss_and_the_text_of_transformers(family, note):
    import torch

    folder = tiny_models.save(family, Path("model"))
    Path("first").mkdir()
    text = written("text.txt", PAIRS if family == "t5" else PROSE)
    with pytest.warns(MantissaWarning, match=note) if note else contextlib.nullcontext():
        hub.export_model(folder, text, "first/m.mantissa", window=12, validation_split=0.25)
    shutil.move("first", "second")
    for prompt in ["a", "the dog 🙂 sat"]:
        assert decoded_in_float32("second/m.mantissa", prompt, 10) == tiny_models.generate(folder, prompt, 10)

    data = np.load("second/m.data.npz")
    first_held_out = int(0.75 * len(data["labels"]))
    held_out = {name: torch.from_numpy(data[name][first_held_out:]) for name in data if name != "decoder_input_ids"}
    loader = transformers.AutoModelForCausalLM if family == "llama" else transformers.AutoModelForSeq2SeqLM
    wanted = loader.from_pretrained(folder)(**held_out).loss.item()
    run = program.run("train", "second/m.mantissa", "--steps=1", "--set=training.optimizer.config.learning_rate=0")[-1]
    assert run["twin_val_loss"] == pytest.approx(wanted, rel=1e-4)


def test_the_program_exports_a_masked_model_that_is_advised_on_but_does_not_decode():
    folder = tiny_models.save("roberta", Path("model"))
    arguments = [folder, "--text", written("text.txt", PROSE), "--out", "m.mantissa", "--window", "22", "--rows", "4"]
    assert program.run("export-model", *arguments)[-1]["description"] == "model, on 4 rows of 22 tokens from text.txt."
    data = np.load("m.data.npz")
    is_hidden = data["labels"] != -100
    assert is_hidden.sum(axis=1).tolist() == [3] * 4
    assert (data["input_ids"][is_hidden] == transformers.AutoTokenizer.from_pretrained(folder).mask_token_id).all()
    assert "safety" in program.run("advise", "m.mantissa", "--policy=mixed_bfloat16", "--inference")[-1]
    with pytest.raises(hub.MantissaError, match="masked language model"):
        program.run("predict", "m.mantissa", "--text=the")


def test_a_model_without_its_causal_mask_is_noticed():
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_models.save("llama", Path("model")))
    assert hub._is_causal(model, np.array([1, 0]))
    model.config.is_causal = False
    assert not hub._is_causal(model, np.array([1, 0]))


def test_windows_follow_each_other_after_the_first_special_token():
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_models.save("llama", Path("model")))
    ids = hub_text.causal_rows(PROSE * 100, tokenizer, 9, 5)["input_ids"]
    assert ids[:, 0].tolist() == [tokenizer.bos_token_id] * 5
    assert ids[:, 1:].ravel().tolist() == tokenizer(PROSE, add_special_tokens=False).input_ids[:40]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_is_the_same_however_it_was_saved(encoding, line_end):
    saved = (PROSE + "\n").replace("\n", line_end).replace("é", "e\u0301")
    assert hub_text.read_text(written("text.txt", saved.encode(encoding))) == PROSE


def test_pairs_are_told_from_prose():
    assert hub_text.read_pairs("\tAn indented line.\n\tAnother.") is None
    assert hub_text.read_pairs('"Go ""now"""\tVa\tCC-BY\n\n Hi \tSalut') == [('Go "now"', "Va"), ("Hi", "Salut")]
    assert hub_text.read_pairs('"Go" now\tVa\n"Hi"\tSalut') == [('"Go" now', "Va"), ('"Hi"', "Salut")]
    with pytest.warns(MantissaWarning, match="empty sentence: line 5"):
        assert len(hub_text.read_pairs(PAIRS + "\nalone\t")) == 4
    with pytest.raises(DataError, match="line 5 has no tab"):
        hub_text.read_pairs(PAIRS + "\nalone")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (b"one\r\ncaf\xe9", [], "text.txt: line 2 is not text in UTF-8"),
        (" \n", [], "text.txt: it has no text"),
        ("the cat", ["--window=8"], "but 16 are needed"),
        (PROSE, [], "takes at most 24 tokens, but the window is 64"),
        (PROSE, ["--window=one"], "--window"),
        (PROSE, ["--validation-split=1"], "validation split"),
        (PROSE, ["--text=none.txt"], "none.txt: cannot read it"),
        (PROSE, ["--out=text.txt"], "ends in .mantissa"),
        (PROSE, ["--out=none/m.mantissa"], "not a folder"),
    ],
    ids=range(9),
)
def test_bad_input_gets_one_line_and_status_2(gpt2, capsys, text, options, message):
    assert hub.main([str(gpt2), f"--text={written('text.txt', text)}", "--out=m.mantissa", "--json", *options]) == 2
    output, errors = capsys.readouterr()
    assert message in errors and errors.count("\n") == 1
    assert message in json.loads(output.splitlines()[-1])["error"]
    assert os.listdir() == ["text.txt"]


@pytest.mark.parametrize("name", ["m.mantissa", "m.weights.npz", "m.data.npz", "m.tokenizer.json"])
def test_a_file_of_the_users_is_not_replaced(gpt2, name):
    written(name, "mine")
    with pytest.raises(hub.MantissaError, match=f"{name}: there is such a file already"):
        hub.export_model(gpt2, written("text.txt", PROSE), "m.mantissa", window=8)
    assert Path(name).read_text() == "mine"


def test_an_earlier_project_is_replaced_with_its_side_files(gpt2):
    for path in (Path(__file__).parents[1] / "fixtures/language_models").glob("t5.*"):
        shutil.copy(path, ".")
    hub.export_model(gpt2, written("text.txt", PROSE), "t5.mantissa", window=8)
    assert decoded_in_float32("t5.mantissa", "the cat", 4) == tiny_models.generate(gpt2, "the cat", 4)


def test_a_folder_without_a_usable_model_is_refused_and_its_code_is_not_run(gpt2):
    def refusal(folder):
        with pytest.raises(hub.ModelError) as error:
            hub.export_model(folder, written("text.txt", PROSE), "m.mantissa", window=8)
        return str(error.value)

    assert "no such folder" in refusal("./none")
    shutil.copytree(gpt2, "model", ignore=shutil.ignore_patterns("tokenizer*"))
    assert "no tokenizer" in refusal("model")
    written("model/config.json", json.dumps({"model_type": "vit"}))
    assert "is a vit model" in refusal("model")
    written("model/config.json", json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    written("model/own.py", f"open({str(Path('ran').absolute())!r}, 'w')")
    assert "--trust-remote-code" in refusal("model")
    assert not Path("ran").exists()


def test_the_program_and_the_package_have_the_same_options():
    listed = subprocess.run([program.find(), "export-model", "--help"], capture_output=True, text=True, check=True)

    def options_in(text):
        return {word for word in text.replace(",", " ").split() if word.startswith("--")}

    assert options_in(listed.stdout) == options_in(hub._parser().format_help())


@pytest.mark.pretrained
@pytest.mark.parametrize(
    "name", ["distilbert/distilgpt2", "google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"]
)
def test_a_public_model_writes_what_generate_does(name):
    project = hub.export_model(name, written("text.txt", PROSE), "m.mantissa", window=16)
    for prompt in ["Translate to German: The house is  wonderful.", "In 1969, 🙂 the café"]:
        assert decoded_in_float32(project, prompt, 16) == tiny_models.generate(name, prompt, 16)
