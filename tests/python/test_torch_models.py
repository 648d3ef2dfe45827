import copy
import io
import math

import numpy as np
import pytest

import mantissa
from mantissa import program

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402
from torch.utils.data import DataLoader, TensorDataset  # noqa: E402


class Overflowing(nn.Module):
    """Under float16 `up` overflows, and the normalisation after it would not have minded."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.up, self.norm, self.dropout, self.head = (
            nn.Linear(4, 16),
            nn.LayerNorm(16),
            nn.Dropout(0.1),
            nn.Linear(16, 3),
        )
        self.up.weight.data *= 1e5

    def forward(self, features):
        return self.head(self.dropout(self.norm(self.up(features))))


def rows():
    x = torch.randn(256, 4, generator=torch.Generator().manual_seed(0))
    return x, x[:, :3].argmax(1)


def predictions(project):
    program.run("predict", project, f"--data={project.with_suffix('.data.npz')}", "--out=predicted.npz")
    return dict(np.load("predicted.npz"))


def test_advice_cures_the_live_model_which_is_otherwise_left_as_it_was():
    model, (x, y) = Overflowing().eval(), rows()
    before, state, exact = copy.deepcopy(model.state_dict()), torch.get_rng_state(), model(x)
    loader = DataLoader(TensorDataset(x, y), 32, generator=torch.Generator())
    advice = mantissa.advise(
        model, loader, loss=nn.CrossEntropyLoss(), optimizer=torch.optim.Adam(model.parameters(), 0.01), steps=200
    )
    assert (advice.safety, advice.layers) == ("unsafe", ["up"])
    assert not model.training and torch.equal(state, torch.get_rng_state())
    assert all(map(torch.equal, before.values(), model.state_dict().values()))
    with torch.autocast("cpu", torch.float16):
        assert not model(x).isfinite().all()

    for _ in range(2):
        mantissa.apply(model, advice)
    assert model(x).dtype == torch.float16
    assert torch.allclose(model(x).float(), exact, atol=0.01)
    saved = io.BytesIO()
    torch.save(model, saved)
    for twin in (copy.deepcopy(model), torch.load(io.BytesIO(saved.getvalue()), weights_only=False)):
        twin.head.weight.data.zero_()
        assert torch.equal(twin(x), twin.head.bias.half().expand(256, 3))
    assert torch.equal(torch.compile(model, backend="eager", fullgraph=True)(x), model(x))
    # The model is judged as it is written, and not under the advice.
    assert mantissa.advise(model, x).layers == ["up"]
    with pytest.raises(mantissa.ModelError, match="no module up") as error:
        mantissa.apply(nn.Linear(4, 3), advice)
    assert error.value.module == "up"


def test_training_takes_the_steps_that_pytorch_takes():
    torch.manual_seed(0)
    model, (x, y) = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3)), rows()
    optimizer, loss = (
        torch.optim.SGD(model.parameters(), 0.1, 0.9, weight_decay=0.01),
        nn.CrossEntropyLoss(label_smoothing=0.1),
    )
    run = mantissa.train(
        model, TensorDataset(x, y), loss=loss, optimizer=optimizer, batch_size=64, settings={"training.shuffle": False}
    )
    expected = []
    for part, labels in zip(x.split(64), y.split(64), strict=True):
        optimizer.zero_grad()
        expected.append(loss(model(part), labels))
        expected[-1].backward()
        optimizer.step()
    assert [step["loss"] for step in run.steps()] == pytest.approx([each.item() for each in expected], rel=1e-5)
    assert mantissa.train(model, {"x": x, "labels": y}, steps=2).status == "finished"  # A loss is proposed.


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


class Zeta(nn.Module):
    def forward(self, x):
        return torch.special.zeta(x, 2.0)


def test_errors_name_the_module():
    x = rows()[0]
    with pytest.raises(mantissa.ModelError, match=r"In 1\.0: a branch") as error:
        mantissa.export(nn.Sequential(nn.Linear(4, 4), nn.Sequential(Branching())), "my.mantissa", x)
    assert error.value.module == "1.0"
    with pytest.raises(mantissa.ModelError, match="In 1: ") as error:
        mantissa.export(nn.Sequential(nn.Linear(4, 4), nn.Linear(5, 5)), "my.mantissa", x)
    with pytest.raises(mantissa.MantissaError, match=r"^Sequential: .*zeta in 1"):
        mantissa.export(nn.Sequential(nn.Linear(4, 4), Zeta()), "my.mantissa", x)
    with pytest.raises(mantissa.DataError, match="needs features, but the data has pixels"):
        mantissa.export(Overflowing(), "my.mantissa", {"pixels": x})


@pytest.mark.parametrize("family", ["llama", "t5", "bart", "bert", "vit"])
def test_a_model_from_transformers_goes_in_as_it_comes(family):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    ids = [[5, 6, 7, 8, 9], [3, 4, 5], [9, 8, 7, 6]]
    data = {"input_ids": ids, "attention_mask": [[1] * len(row) for row in ids], "labels": ids}
    if family == "llama":
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=20, **sizes))
    elif family == "t5":
        config = transformers.T5Config(
            vocab_size=20, d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0
        )
        model = transformers.T5ForConditionalGeneration(config)
    elif family == "bart":  # It has LayerDrop.
        layers = {
            f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in [("layers", 1), ("ffn_dim", 32)]
        }
        model = transformers.BartForConditionalGeneration(transformers.BartConfig(vocab_size=20, d_model=16, **layers))
    elif family == "bert":
        model = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=20, **sizes))
        data = {"input_ids": ids, "attention_mask": data["attention_mask"], "label": [0, 1, 1], "text": ["a", "b", "c"]}
    else:
        model = transformers.ViTForImageClassification(transformers.ViTConfig(image_size=8, patch_size=4, **sizes))
        data = (torch.randn(3, 3, 8, 8), torch.tensor([0, 1, 1]))
    project = mantissa.export(model.eval(), "my.mantissa", data)
    expected = model(**{name: torch.from_numpy(x) for name, x in np.load("my.data.npz").items()})
    assert np.allclose(predictions(project)["logits"], expected.logits.detach(), atol=1e-5)
    layers = {line["layer"] for line in program.run("check", project) if "class" in line}
    assert layers - {"forward", *np.load("my.data.npz")} <= dict(model.named_modules()).keys()
    assert mantissa.train(project, policy="mixed_bfloat16", steps=2).status == "finished"


@pytest.mark.pretrained
def test_five_lines_cure_flan_t5():
    transformers = pytest.importorskip("transformers")
    source = "The ferry left an hour late, and by the time it reached the island the last bus had gone."
    target = "We walked the four miles to the village in the dark, taking turns with the heavy bag."

    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-small")
    tokenizer = transformers.AutoTokenizer.from_pretrained("google/flan-t5-small")
    data = tokenizer(source, text_target=target, return_tensors="pt")
    advice = mantissa.advise(model, data, policy="mixed_float16")

    @torch.no_grad()
    def losses():
        """In evaluation mode, and then with dropout from five seeds."""
        return [torch.manual_seed(seed) and model.train(seed > 0)(**data).loss.item() for seed in range(6)]

    exact = losses()
    with torch.autocast("cpu", torch.float16):
        assert math.isnan(losses()[0])
    mantissa.apply(model, advice)
    assert advice.safety == "unsafe"
    assert len(advice.layers) < 10
    assert losses() == pytest.approx(exact, rel=2e-3)


class Stack(nn.Sequential):
    def __init__(self):
        torch.manual_seed(0)
        super().__init__(
            nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64), nn.Linear(64, 3)
        )


@pytest.mark.parametrize(("recipe", "converted"), [("torchao_rowwise", "Float8Linear"), ("mxfp8", "MXFP8Linear")])
def test_a_recipe_is_applied_as_torchao_layers_that_predict_as_it_was_judged(recipe, converted, tmp_path):
    pytest.importorskip("torchao")
    model, x = Stack(), torch.randn(64, 32, generator=torch.Generator().manual_seed(0))
    weights = list(model.parameters())
    advice = mantissa.advise(model, x, recipe + "+layers:linear", narrow_share=0.6)
    assert advice.status == "chosen" and len(advice.layers) == 1 and len(advice.curve()) > 2
    for _ in range(2):
        mantissa.apply(model, advice)
    kinds = {name: type(module).__name__ for name, module in model.named_children() if isinstance(module, nn.Linear)}
    assert kinds == {name: "Linear" if name in [*advice.layers, "5"] else converted for name in "0245"}
    assert list(map(id, model.parameters())) == list(map(id, weights))

    mantissa.export(model, tmp_path / "applied.mantissa", x)
    own = [f"--layer-policy={layer}={policy}" for layer, policy in advice.layer_policies.items()]
    program.run(
        "predict", "applied.mantissa", "--data=applied.data.npz", f"--policy={advice.policy}", *own, "--out=p.npz"
    )
    [predicted] = np.load("p.npz").values()
    assert np.mean(predicted == model(x).detach().float().numpy()) > 0.95
    assert type(model[0]).__name__ == kinds["0"]


def test_a_recipe_that_no_library_has_is_refused_and_a_run_ranks_its_layers():
    model, x = Stack(), torch.randn(64, 32)
    with pytest.raises(mantissa.MantissaError, match="no equivalent of mxfp6"):
        mantissa.apply(model, mantissa.advise(model, x, "mxfp6", narrow_share=1))
    run = mantissa.train(model, (x, x[:, :3].argmax(1)), "mixed_bfloat16", loss=nn.CrossEntropyLoss(), steps=2)
    assert sorted(row["layer"] for row in run.rank("te_nvfp4")) == ["0", "2", "4"]
