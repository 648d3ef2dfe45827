"""Writes a live model to a file that the program opens."""

import threading
from pathlib import Path

import keras

from .. import program
from ..errors import MantissaError, ModelError
from . import branches, catalogue, compile_settings
from .archive import write_archive
from .checking import check
from .graph import build_graph
from .inputs import Arrays, Inputs, find_inputs
from .steps import Trace, leaves
from .tracer import Tracer

_NARROW = ("float16", "bfloat16")
_PRIMES = (7919, 7927, 7933, 7937, 7949, 7951)
_tracing = threading.Lock()  # Tracing replaces parts of Keras for a while.


def save(model: keras.Model, stem: Path, arrays: Arrays) -> Path:
    """Returns the file's path. A model that has never been called is built first, and is otherwise left as it was."""
    inputs = None if model.built else find_inputs(model, arrays)
    path = stem.with_name(f"{stem.name}.keras")
    if catalogue.can_be_saved_as_it_is(model) and _save_as_it_is(model, path):
        return path
    path = stem.with_name(f"{stem.name}.traced")
    with _tracing:
        _save_traced(model, inputs or find_inputs(model, arrays), path)
    return path


def _save_as_it_is(model: keras.Model, path: Path) -> bool:
    """Fails for a layer or an operation that the program lacks, or a schedule that has no get_config()."""
    try:
        model.save(path)
        program.run("check", path, "--backend=cpu", "--set=training.losses=[]")
    except (MantissaError, NotImplementedError, TypeError):
        path.unlink(missing_ok=True)
        return False
    return True


def _batch_sizes(model: keras.Model, inputs: Inputs) -> list[int]:
    shapes = [each.shape for each in model.weights] + [spec.shape[1:] for spec in inputs.specs.values()]
    return [prime for prime in _PRIMES if all(size % prime for size in leaves(shapes))][:2]


def _trace_both_modes(tracer: Tracer, policy: str, batch: int) -> Trace:
    in_training, at_inference = (tracer.trace(policy, training, batch) for training in (True, False))
    return branches.merge(in_training, at_inference, "training", tracer.model.name)


def _save_traced(model: keras.Model, inputs: Inputs, path: Path) -> None:
    tracer, (batch, other_batch) = Tracer(model, inputs), _batch_sizes(model, inputs)
    trace = _trace_both_modes(tracer, "float32", batch)
    branches.require_same_steps(trace, _trace_both_modes(tracer, "float32", other_batch))
    has_16_bit_steps = any(step.settings.get(key) in _NARROW for step in trace.steps for key in ("format", "dtype"))
    errors = {}
    for dtype in _NARROW:
        try:
            trace = branches.merge(_trace_both_modes(tracer, f"mixed_{dtype}", batch), trace, dtype, model.name)
        except ModelError as error:
            errors[dtype] = str(error)
    has_loss_output = compile_settings.has_only_added_losses(model, trace)
    if has_loss_output:
        trace = compile_settings.with_loss_as_output(trace, model.name, batch)
    graph = build_graph(trace, tracer.members, inputs, model.name)
    # Code that fails in one dtype, as np.finfo() does in bfloat16, can still be judged in the others.
    for entry in graph.entries.values():
        if errors and entry["class_name"] == "Traced":
            entry["config"]["errors"] = errors
    compiled = compile_settings.compile_config(model, list(graph.outputs), has_loss_output)
    write_archive(path, model, graph, tracer.members, compiled)
    check(model, inputs, path, graph.entries, has_16_bit_steps)
