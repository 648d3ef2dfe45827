import contextlib
import copy
import gc
import math
import pickle
import random
import subprocess
import sys
import time
import warnings
import weakref
from pathlib import Path

import pytest

import mantissa

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402

from torch_jobs import Gain, Model, batch, gain_at, train  # noqa: E402

pytestmark = pytest.mark.usefixtures("no_warning_from_mantissa")
GAIN = "blocks.1.mlp.2"


def setup(model=None, scale=256.0, **optimizer):
    model = model or Model()
    scaler = torch.amp.GradScaler("cpu", init_scale=scale) if scale else None
    return model, torch.optim.AdamW(model.parameters(), **{"lr": 1e-2, **optimizer}), scaler


def watched(job, count, dtype=torch.float16, plant=None, **options):
    with mantissa.watch(*job, **options) as watch:
        train(*job, count, dtype, plant)
    return watch.run


def skips(run):
    return [(x["step"], x["layer"], x["pass"], x["kind"]) for x in run.events() if "skipped:" in x["cause"]]


def test_each_step_has_the_loops_own_loss_and_scale():
    job = setup(scale=2.0**24)
    with mantissa.watch(*job, name="mine") as watch:
        losses = train(*job, 30)
        watch.validation(0.5, accuracy=0.75)
    steps = watch.run.steps()
    assert [step["loss"] for step in steps] == losses
    skipped = sum(step["skipped"] for step in steps)
    assert skipped > 3
    assert steps[-1]["loss_scale"] == job[2].get_scale() == 2.0 ** (24 - skipped)
    assert {kind for *_, kind in skips(watch.run)} == {"scale-probing"}
    fields = watch.run.fields
    assert (fields["policy"], fields["variant"], fields["framework"]) == ("mixed_float16", "mine", "pytorch")
    assert (fields["status"], fields["val_loss"], fields["val_accuracy"]) == ("finished", 0.5, 0.75)
    assert watch.run.safety == "inconclusive"
    assert watch.run.findings == []


@pytest.mark.parametrize(
    "kind", ["eager", "aot_eager", "inductor", "in place", "regional", "inner given", "checkpoint"]
)
def test_no_bit_of_the_job_changes(kind):
    def final_state(watches):
        torch._dynamo.reset()
        random.seed(0)
        model = Model()
        called = torch.compile(model, backend="inductor" if kind == "inductor" else "aot_eager", fullgraph=True)
        if kind in ("eager", "in place", "regional", "checkpoint"):
            called = model
        for part in {"in place": [model], "regional": model.blocks}.get(kind, []):
            part.compile(backend="aot_eager", fullgraph=True)
        if kind == "checkpoint":
            from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

            model.blocks[1] = checkpoint_wrapper(model.blocks[1])
        _, optimizer, scaler = setup(model, scale=2.0**20)
        given = model if kind == "inner given" else called
        context = (
            mantissa.watch(given, optimizer, scaler, every=3, float32=True) if watches else contextlib.nullcontext()
        )
        with context as watch:
            train(called, optimizer, scaler, 12)
        gradients = [weight.grad for weight in model.parameters()]
        state = [*model.state_dict().values(), *gradients, torch.rand(1), torch.tensor(random.random())]
        return state, watch and watch.run

    (plain, _), (state, run) = final_state(False), final_state(True)
    assert all(map(torch.equal, plain, state))
    assert skips(run) and all(layer for _, layer, *_ in skips(run))
    assert any(row["layer"] == GAIN and row["output_error"] > 0 for row in run.probes() if row["step"] == 12)


@pytest.mark.parametrize("how", ["replay", "sampled", "replay=False", "compiled"])
@pytest.mark.parametrize(
    ("gain", "value", "in_pass", "kind"),
    [
        ("forward_gain", 1e6, "forward", "forward-overflow"),
        ("forward_gain", -1e6, "forward", "forward-overflow"),
        ("forward_gain", math.nan, "forward", "not-a-number"),
        ("backward_gain", 1e12, "backward", "backward-overflow"),
        ("backward_gain", math.nan, "backward", "not-a-number"),
    ],
)
def test_a_skip_names_the_module_that_made_the_value(how, gain, value, in_pass, kind):
    torch._dynamo.reset()
    model, optimizer, scaler = setup()
    plant = gain_at(model.get_submodule(GAIN), gain, value, {5})
    called = torch.compile(model, backend="eager") if how == "compiled" else model
    options = {"sampled": {"every": 1}, "replay=False": {"replay": False}}.get(how, {})
    run = watched((called, optimizer, scaler), 6, plant=plant, **options)
    if how == "replay=False" and kind == "backward-overflow":
        kind = "scale-probing"  # Only a replay without the scale can tell the two apart.
    assert skips(run) == [(5, GAIN, in_pass, kind)]
    if kind == "forward-overflow":
        assert run.safety == "unsafe"
        assert f"Keep {GAIN} in float32" in run.message
        assert how == "replay=False" or 1e5 < run.explain()["value"] < 1e7


def test_a_fault_in_a_blocks_own_arithmetic_or_in_one_of_several_readers():
    class Doubling(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second, self.factor = nn.Linear(4, 4), nn.Linear(4, 3), 1.0

        def forward(self, x):
            return self.second(self.first(x.mean(1)) * self.factor)

    job = setup(nn.Sequential(Doubling()))
    run = watched(job, 4, plant=gain_at(job[0][0], "factor", 1e7, {3}))
    assert skips(run) == [(3, "0", "forward", "forward-overflow")]

    job = setup()
    job[0].blocks[0].key = nn.Sequential(Gain(), job[0].blocks[0].key)
    run = watched(job, 4, plant=gain_at(job[0].blocks[0].key[0], "backward_gain", math.nan, {3}))
    assert skips(run) == [(3, "blocks.0.key.0", "backward", "not-a-number")]


def test_bad_data_and_a_fault_at_the_first_step():
    run = watched(setup(), 3, plant=lambda step, x: step == 2 and x[1, 2].fill_(math.nan))
    assert skips(run) == [(2, "", "forward", "bad-data")]
    assert run.safety == "inconclusive"
    for gain, in_pass in [("forward_gain", "forward"), ("backward_gain", "backward")]:
        job = setup()
        run = watched(job, 2, plant=gain_at(job[0].get_submodule(GAIN), gain, 1e12, {1}))
        assert [x[:3] for x in skips(run)] == [(1, GAIN, in_pass)]


def test_a_fault_that_a_counter_sets_off_is_repeated_and_the_count_is_kept():
    class Counting(nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * (math.inf if self.calls == 4 else 1.0)

    job = setup(nn.Sequential(Model(), Counting()))
    assert [x[:3] for x in skips(watched(job, 6))] == [(4, "1", "forward")]
    assert job[0][1].calls == 6


def test_data_that_marks_missing_values_with_nan_is_not_blamed():
    class Filled(nn.Module):
        def forward(self, x):
            return x.nan_to_num()

    job = setup(nn.Sequential(Filled(), Model()))

    def plant(step, x):
        x[0, 0, 0] = math.nan
        job[0][1].get_submodule(GAIN).backward_gain = math.nan if step == 3 else 1.0

    assert skips(watched(job, 4, plant=plant)) == [(3, f"1.{GAIN}", "backward", "not-a-number")]


def test_a_fault_in_the_loss():
    model, optimizer, scaler = setup()
    with mantissa.watch(model, optimizer, scaler) as watch:
        for step in range(1, 4):
            optimizer.zero_grad()
            scaler.scale((model(batch(step)[0]).square().mean() - 100 * (step == 3)).sqrt()).backward()
            scaler.step(optimizer)
            scaler.update()
    assert skips(watch.run) == [(3, "", "forward", "not-a-number")]
    assert "of the loss" in watch.run.explain()["cause"]


@pytest.mark.parametrize("in_pass", ["forward", "backward"])
def test_without_a_scaler_the_step_that_ruins_the_weights_is_named(in_pass):
    job = setup(scale=None)
    run = watched(job, 30, torch.bfloat16, gain_at(job[0].get_submodule(GAIN), f"{in_pass}_gain", math.nan, {5}))
    assert (run.status, run.fields["policy"]) == ("failed", "mixed_bfloat16")
    assert [(x["step"], x["layer"], x["pass"]) for x in run.findings] == [(5, GAIN, in_pass)]
    assert run.safety == "inconclusive"  # It is NaN in float32 too.


def test_a_backward_fault_is_seen_in_a_large_model_without_biases():
    layers = [nn.Linear(24, 3000, bias=False), Gain(), nn.Linear(3000, 3, bias=False)]
    job = setup(nn.Sequential(nn.Flatten(), *layers), None)
    run = watched(job, 4, torch.bfloat16, gain_at(layers[1], "backward_gain", math.nan, {3}))
    assert [(x["step"], x["layer"], x["pass"]) for x in run.findings] == [(3, "2", "backward")]


def test_accumulation_a_fused_optimizer_and_a_loop_that_drops_a_step():
    model, optimizer, scaler = setup(fused=True)
    with mantissa.watch(model, optimizer, scaler) as watch:
        totals = []
        for step in range(1, 5):
            optimizer.zero_grad()
            totals.append(0.0)
            for part in range(3):
                model.get_submodule(GAIN).forward_gain = 1e6 if (step, part) == (3, 1) else 1.0
                with torch.autocast("cpu", torch.float16):
                    loss = nn.functional.cross_entropy(model(batch(3 * step + part)[0]), batch(0)[1]) / 3
                scaler.scale(loss).backward()
                totals[-1] += loss.item()
            scaler.step(optimizer)
            scaler.update()
            with torch.no_grad():
                model(batch(0)[0])
    assert skips(watch.run) == [(3, GAIN, "forward", "forward-overflow")]
    assert [x["loss"] for x in watch.run.steps()] == pytest.approx(totals, nan_ok=True)

    model, optimizer, _ = setup(scale=None)
    model.statistics.eval()
    with mantissa.watch(model, optimizer) as watch:
        for step in range(1, 5):
            model.get_submodule(GAIN).forward_gain = math.nan if step == 2 else 1.0
            loss = model(batch(step)[0]).square().mean()
            optimizer.zero_grad()
            loss.backward()
            if loss.isfinite():
                optimizer.step()
    assert [x["skipped"] for x in watch.run.steps()] == [False, True, False, False]
    assert [x[:3] for x in skips(watch.run)] == [(2, GAIN, "forward")]


def test_ranges_histograms_and_local_error_are_those_of_the_tensors():
    model, optimizer, _ = setup(scale=None)
    x = batch(1)[0]
    with torch.autocast("cpu", torch.bfloat16):
        narrow = model.stem(x).float()
    error = ((narrow - model.stem(x)).norm() / model.stem(x).norm()).item()
    rows = {row["layer"]: row for row in watched((model, optimizer, None), 1, torch.bfloat16, float32=True).probes()}
    stem = rows["stem"]
    assert (stem["policy"], rows["statistics"]["policy"]) == ("mixed_bfloat16", "float32")
    assert stem["largest_output"] == narrow.abs().max().item()
    with_extremes = torch.cat([narrow.flatten(), *(each[None] for each in narrow.aminmax())])
    exponents = with_extremes.abs().log2().floor().long()
    assert stem["outputs"]["lowest_exponent"] == exponents.min()
    assert stem["outputs"]["counts"] == (exponents - exponents.min()).bincount().tolist()
    assert stem["gradient_norm"] == pytest.approx(
        math.hypot(model.stem.weight.grad.norm(), model.stem.bias.grad.norm())
    )
    assert stem["output_error"] == pytest.approx(error, rel=0.01)
    assert 0 < stem["gradient_error"] < 0.2
    assert stem["largest_update"] == pytest.approx(1e-2, rel=0.05)
    assert rows["blocks.0.scores"]["largest_output"] < 100
    assert "mask" not in rows


def test_lost_updates_are_found_in_bfloat16_weights_and_not_in_master_weights():
    model = nn.Sequential(nn.Flatten(), nn.Linear(24, 3))
    run = watched(setup(copy.deepcopy(model).bfloat16(), None, lr=1e-6), 2, None)
    assert run.fields["policy"] == "bfloat16"
    assert [(x["layer"], x["kind"]) for x in run.findings] == [("1", "lost-updates")]
    assert run.steps()[0]["lost_updates"] > 0.9
    run = watched(setup(model, None, lr=1e-6), 2, torch.bfloat16)
    assert run.findings == []
    assert run.probes()[-1]["lost_updates"] == 0


def test_a_bfloat16_job_says_what_float16_would_do_and_float16_then_does_it():
    def findings(gain):
        job = setup(scale=None)
        job[0].get_submodule(GAIN).forward_gain = gain
        return {x["kind"]: x["layer"] for x in watched(job, 2, torch.bfloat16).findings}

    assert findings(1.0) == {}
    assert findings(1e3) == {"float8-overflow": GAIN}
    assert findings(1e5)["float16-overflow"] == GAIN
    assert findings(1e-9)["float16-flush"] == GAIN
    job = setup()
    job[0].get_submodule(GAIN).forward_gain = 1e5
    assert skips(watched(job, 1)) == [(1, GAIN, "forward", "forward-overflow")]


def test_the_forecast_warns_of_an_overflow_before_it_comes():
    def grow(step, _):
        job[0].get_submodule(GAIN).forward_gain = float(step) ** 2

    job = setup(scale=1.0, lr=0)
    run = watched(job, 400, plant=grow, steps=400, every=8)
    first_skip = skips(run)[0][0]
    warning = next(x for x in run.events() if x.get("kind") == "overflow-ahead")
    assert warning["layer"] == GAIN
    assert warning["step"] < first_skip / 2
    assert first_skip / 1.5 < warning["value"] < first_skip * 1.5


def test_a_fault_that_lasts_keeps_its_name_and_masks_raise_no_alarm_meanwhile():
    job = setup(scale=2.0**10)
    run = watched(job, 30, plant=gain_at(job[0].get_submodule(GAIN), "forward_gain", 1e6, range(3, 31)), every=4)
    assert skips(run) == [(step, GAIN, "forward", "forward-overflow") for step in range(3, 31)]
    assert {row["outputs_overflowed"] for row in run.probes() if row["layer"] == "blocks.0.scores"} == {0}


def test_the_loss_of_another_model_in_the_loop_is_not_counted():
    job, other = setup(scale=None), setup(scale=None)
    with mantissa.watch(*job) as watch:
        losses = [(train(*job, 1)[0], train(*other, 1))[0] for _ in range(3)]
    assert [step["loss"] for step in watch.run.steps()] == losses


def test_the_model_can_be_copied_while_it_is_watched_and_is_left_as_it_was():
    job, backward = setup(), torch.autograd.backward
    with mantissa.watch(*job, every=1):
        train(*job, 1)
        for twin in (copy.deepcopy(job[0]), pickle.loads(pickle.dumps(job[0]))):
            twin.head.weight.data.zero_()
            assert torch.equal(twin(batch(0)[0]), twin.head.bias.expand(8, 3))
        train(*job, 1)
    assert torch.autograd.backward is backward
    assert "update" not in vars(job[2])
    assert not any(module._compiled_call_impl for module in job[0].modules())
    assert not any(weight._backward_hooks for weight in job[0].parameters())


@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        ("full disk", "No space left"),
        ("no program", "MANTISSA is"),
        ("no store", "not in the store"),
        ("bug", "has stopped"),
        ("own file", "another kind"),
    ],
)
def test_trouble_costs_a_warning_and_no_more(trouble, said, monkeypatch):
    expected = train(*setup(), 4)
    Path("notes.txt").write_text("mine")
    options = {"full disk": {"log": "/dev/full"}, "no store": {"store": "notes.txt"}, "own file": {"log": "notes.txt"}}
    if trouble == "no program":
        monkeypatch.setenv("MANTISSA", "missing")
    if trouble == "bug":
        monkeypatch.setattr(torch, "aminmax", None)
    job = setup()
    with pytest.warns(mantissa.MantissaWarning, match=said), mantissa.watch(*job, **options.get(trouble, {})):
        assert train(*job, 4) == expected
    job = setup()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with mantissa.watch(*job, **options.get(trouble, {})):
            job[1].register_step_pre_hook(lambda *_: None)
            assert train(*job, 4) == expected
    assert Path("notes.txt").read_text() == "mine"


@pytest.mark.parametrize("whole_step", [False, True])
def test_a_compiled_function_around_the_model_changes_no_bit_and_gives_its_steps(whole_step):
    def trained(watches):
        torch._dynamo.reset()
        model, optimizer, _ = setup(scale=None)

        def loss_of(x, y):
            return nn.functional.cross_entropy(model(x), y)

        def step(x, y):
            optimizer.zero_grad()
            loss = loss_of(x, y)
            loss.backward()
            optimizer.step()
            return loss

        if whole_step:
            step = torch.compile(step, backend="aot_eager")
        else:
            loss_of = torch.compile(loss_of, backend="aot_eager", fullgraph=True)
        with mantissa.watch(model, optimizer) if watches else contextlib.nullcontext() as watch:
            return [step(*batch(number)).item() for number in range(4)], watch

    with pytest.warns(mantissa.MantissaWarning, match="No call of the model was seen"):
        losses, watch = trained(True)
    assert losses == trained(False)[0] == [step["loss"] for step in watch.run.steps()]


def test_a_loop_that_keeps_its_losses_keeps_no_batches():
    model, optimizer, _ = setup(scale=None)
    losses, batches = [], []
    with mantissa.watch(model, optimizer):
        for step in range(3):
            x = batch(step)[0]
            losses.append(model(x).square().mean())
            losses[-1].backward()
            optimizer.step()
            batches.append(weakref.ref(x))
        gc.collect()
        assert [each() is None for each in batches] == [True, True, False]


def test_an_exception_passes_through_and_ends_the_run():
    job = setup()
    with pytest.raises(ZeroDivisionError), mantissa.watch(*job) as watch:
        train(*job, 5, plant=lambda step, _: 1 / (step - 4))
    assert (watch.run.status, watch.run.fields["steps"]) == ("failed", 3)
    assert "ZeroDivisionError" in watch.run.fields["reason"]


def test_a_job_is_live_in_the_store_and_interrupted_once_it_is_killed(empty_store):
    script = """
import mantissa, time, torch
from torch_jobs import Model, train
model = Model()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
with mantissa.watch(model, optimizer):
    train(model, optimizer, None, 7, torch.bfloat16)
    time.sleep(600)
"""

    def wait_for(status):
        deadline = time.monotonic() + 120
        while [(x["status"], x["steps"]) for x in mantissa.runs()] != [(status, 7)]:
            assert time.monotonic() < deadline
            time.sleep(0.1)

    with subprocess.Popen([sys.executable, "-c", f"import sys; sys.path[:0] = {sys.path!r}\n{script}"]) as job:
        try:
            wait_for("running")
        finally:
            job.kill()
    wait_for("interrupted")


def test_trainer_callback():
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("accelerate")

    def trained(*callbacks):
        transformers.set_seed(0)
        config = transformers.GPT2Config(vocab_size=50, n_embd=16, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
        model = transformers.GPT2LMHeadModel(config)
        rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(50, (32, 8))]
        settings = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2, "max_steps": 8, "bf16": True}
        arguments = transformers.TrainingArguments(
            "out", use_cpu=True, report_to=[], logging_steps=1, eval_strategy="epoch", save_strategy="no", **settings
        )

        class Plant(transformers.TrainerCallback):
            def on_step_begin(self, args, state, control, **_):
                if state.global_step == 6:
                    model.transformer.h[1].mlp.c_fc.bias.data[3] = math.nan

        trainer = transformers.Trainer(
            model, arguments, train_dataset=rows, eval_dataset=rows[:8], callbacks=[*callbacks, Plant()]
        )
        trainer.train()
        return trainer.state.log_history

    callback = mantissa.TrainerCallback(every=2, float32=True)
    plain, history = trained(), trained(callback)
    losses = [[x["loss"] for x in each if "loss" in x][:6] for each in (plain, history, callback.run.steps())]
    assert losses[0] == losses[1] == pytest.approx(losses[2], abs=1e-4)
    assert callback.run.steps()[3]["val_loss"] == next(x["eval_loss"] for x in history if "eval_loss" in x)
    assert callback.run.fields["policy"] == "mixed_bfloat16"
    cause = callback.run.explain()
    assert (cause["step"], cause["layer"], cause["kind"]) == (7, "transformer.h.1.mlp.c_fc", "bad-weights")
    head = next(x for x in callback.run.probes() if x["layer"] == "lm_head")
    assert 1e-3 < head["output_error"] < 2e-2
