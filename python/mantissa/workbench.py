"""What the program does, for a model that is live in Python."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm.auto import tqdm

from . import program
from .errors import MantissaError, ModelError
from .results import Advice, Run, Table
from .staging import Setup, is_keras, is_torch, scratch_folder, stage

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .watching.job_log import Options
    from .watching.torch_watch import Watch

PathLike = str | os.PathLike[str]


def export(
    model: object, path: PathLike, data: object = None, policy: str | None = None, **setup: "Unpack[Setup]"
) -> Path:
    """Writes the project `path`, with NAME.weights.npz and NAME.data.npz beside it, and returns its path."""
    project = Path(path).absolute()
    if project.suffix != ".mantissa":
        raise MantissaError(f"{path}: a project's name ends in .mantissa.")
    kept_data = project.with_suffix(".data.npz")
    with stage(model, data, policy, setup) as staged:
        own_data = None if isinstance(data, str | os.PathLike) else staged.data
        if own_data is not None:
            if kept_data.exists() and not _names_data(project, kept_data):
                raise MantissaError(f"{kept_data} is not the data of {project.name}, and would be replaced.")
            staged.data, staged.settings["data.path"] = None, str(kept_data)
        program.run("check", *staged.arguments(), f"--save={project}")
        if own_data is not None:
            shutil.move(own_data, kept_data)
    return project


def _names_data(project: Path, data: Path) -> bool:
    try:
        return bool(json.loads(project.read_bytes())["data"]["path"] == data.name)
    except (OSError, ValueError, KeyError, TypeError):
        return False


def advise(
    model: object,
    data: object = None,
    policy: str = "mixed_float16",
    *,
    inference: bool | None = None,
    budget: float | None = None,
    tolerance: float | None = None,
    steps: int | None = None,
    narrow_share: float | None = None,
    **setup: "Unpack[Setup]",
) -> Advice:
    """Judges `policy`, and finds the cheapest change that makes it safe, in about `budget` seconds.

    It judges `steps` steps of training, or one epoch. With `inference`, or data that has no targets, it judges the
    predictions alone. For an FP8 or FP4 recipe, `narrow_share` picks a point of `Advice.curve()` to advise.
    """
    with stage(model, data, policy, setup) as staged, _progress_bar("Advising", total=100) as bar:
        if steps is not None:
            staged.settings |= {"training.steps": steps, "training.epochs": None}
        inference = not staged.has_targets if inference is None else inference

        def show(line: program.Line) -> None:
            if "progress" in line:
                bar.set_postfix_str(line["message"], refresh=False)
                bar.update(round(100 * min(line["progress"], 1)) - bar.n)

        given = {"inference": inference, "budget": budget, "tolerance": tolerance, "narrow_share": narrow_share}
        options = program.options({**given, "progress": True})
        return Advice(program.run("advise", *staged.arguments(), *options, on_line=show)[-1])


def apply(model: Any, advice: Advice) -> None:
    """Gives the model the advised policies, in place. For PyTorch, call it before you make the optimizer."""
    if advice.policy is None:
        raise MantissaError(f"There is no advice to apply. {advice.message}")
    if is_keras(model) and "pytorch" not in advice.fields:
        from . import keras_models

        keras_models.apply(
            model, advice.policy, advice.layer_policies, advice.remedies, advice.fields["initial_loss_scale"]
        )
    elif is_torch(model) and "pytorch" in advice.fields:
        from .torch_models import policies

        if advice.fields["pytorch"] is None:
            raise MantissaError(
                f"PyTorch, torchao and Transformer Engine have no equivalent of {advice.fields['policy']}."
            )
        policies.apply(model, advice.fields["pytorch"])
    else:
        raise ModelError(f"The advice is for a model of another framework than this {type(model).__name__}.")


def train(
    model: object,
    data: object = None,
    policy: str | None = None,
    *,
    steps: int | None = None,
    epochs: int | None = None,
    twin: bool = True,
    save: PathLike | None = None,
    store: PathLike | None = None,
    **setup: "Unpack[Setup]",
) -> Run:
    """Trains a copy of the model beside its float32 twin, and returns the run with its verdict."""
    with stage(model, data, policy, setup) as staged, _progress_bar("Training") as bar:

        def show(line: program.Line) -> None:
            if "step" in line:
                bar.total = line["planned_steps"]
                bar.set_postfix(loss=line["loss"], refresh=False)
                bar.update(line["step"] - bar.n)

        given = {"steps": steps, "epochs": epochs, "no_twin": not twin, "save": save, "store": store}
        return Run(program.run("train", *staged.arguments(), *program.options(given), on_line=show)[-1], store)


def _progress_bar(title: str, total: int | None = None) -> "tqdm[Any]":
    return tqdm(desc=title, total=total, leave=False, disable=None)


def watch(model: Any, optimizer: Any, scaler: Any = None, **options: "Unpack[Options]") -> "Watch":
    """Returns a context that records the PyTorch training loop inside it as a run. The loop needs no change."""
    if not is_torch(model):
        raise ModelError("watch() takes a torch.nn.Module. For Keras, give fit() a mantissa.KerasCallback().")
    from .watching.torch_watch import Watch

    return Watch(model, optimizer, scaler, options)


def runs(store: PathLike | None = None) -> Table:
    """Lists the store's runs, oldest first."""
    lines = program.run("runs", *program.options({"store": store}))
    return Table(lines, ["run", "started", "title", "policy", "status", "steps", "skipped_steps", "val_loss", "safety"])


def load_run(run: int | str = "last", store: PathLike | None = None) -> Run:
    for line in reversed(runs(store)):
        if str(run) in ("last", str(line["run"])):
            return Run(line, store)
    raise MantissaError(f"The store has no run {run}.")


def window(
    target: object = None, data: object = None, *, store: PathLike | None = None, **setup: "Unpack[Setup]"
) -> subprocess.Popen[str]:
    """Opens the window on a live model with its data, on a run or on a file, and returns without waiting for it."""
    if isinstance(target, Run):
        arguments: list[object] = [f"--run={target.id}", *program.options({"store": store or target.store})]
    else:
        if data is not None or not isinstance(target, str | os.PathLike | None):
            # The window reads the data whenever it trains, so these files must outlast this process.
            folder = tempfile.mkdtemp(prefix="mantissa-", dir=scratch_folder())
            target = export(target, Path(folder, "model.mantissa"), data, **setup)
        arguments = [*([] if target is None else [Path(target).absolute()]), *program.options({"store": store})]
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as errors:
        process = program.start(*arguments, stdout=subprocess.DEVNULL, stderr=errors)
        try:
            has_failed = process.wait(timeout=2) != 0
        except subprocess.TimeoutExpired:
            has_failed = False
        if has_failed:
            errors.seek(0)
            raise MantissaError(errors.read().strip().removeprefix("mantissa: "))
    return process
