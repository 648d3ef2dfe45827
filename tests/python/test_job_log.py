"""The log of a watched job, from the writer to the store. None of this needs a framework."""

import csv
import json
import math
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import mantissa
from mantissa import program
from mantissa.watching.faults import Fault
from mantissa.watching.job_log import JobLog, Process
from mantissa.watching.schedule import SampleSchedule
from mantissa.watching.statistics import histogram
from mantissa.watching.tracer import Module

HEADER = {
    "title": "Net",
    "model": "Net with 10 parameters",
    "framework": "pytorch",
    "policy": "mixed_float16",
    "loss_scaling": "dynamic",
    "device": "cpu",
    "machine": {},
}


def step(number, loss=1.0, **more):
    return {"step": number, "loss": loss, "loss_scale": 1024.0, "learning_rate": 0.1, "ms": 2.0, **more}


def skip(number, module, in_pass, order=0, source="module", **more):
    fault = Fault(source, in_pass, Module(module, True, True), "its output", "float16", order=order, **more)
    loss = math.nan if in_pass == "forward" else 1.0
    return step(number, loss, skipped=True, next_loss_scale=512.0, fault=fault.describe())


def module(name, values, dtype="float16"):
    outputs = histogram(np.array(values, "float32"), float(np.abs(values).max()))
    return {"name": name, "dtype": dtype, "weights": "float32", "outputs": outputs}


def write(lines, job="a", rank=0, ranks=1, ends=True, header=None, path="job.jsonl", **options):
    log = JobLog({"log": path, "store": False, **options})
    log.begin(Process(job, rank, ranks), HEADER | (header or {}))
    for line in lines:
        log.write(line)
    if ends:
        log.end()
    return log


def read(path="job.jsonl"):
    return [mantissa.Run(line) for line in program.run("watch", path)]


def test_a_log_that_is_cut_off_anywhere_is_read_and_later_completed_without_repeats():
    lines = [step(1, modules=[module("a", [1, 2])]), skip(2, "a", "forward"), {"validation": {"loss": 0.5}}]
    whole = write([*lines, {"notice": "A remark."}, step(3)], path="whole.jsonl").path.read_bytes()
    ends = [i + 1 for i, byte in enumerate(whole) if byte == ord("\n")]
    for size in sorted({*ends[:-1], *(end - 1 for end in ends[:-1]), *(end - 7 for end in ends[1:]), 0} - {0}):
        Path("job.jsonl").write_bytes(whole[:size])
        (run,) = read()
        whole_lines = whole[:size].decode().splitlines()[: sum(end - 1 <= size for end in ends)]
        assert (run.id, run.status) == (1, "interrupted")
        assert run.fields["steps"] == sum('"step":' in line for line in whole_lines)
    Path("job.jsonl").write_bytes(whole)
    (run,) = read()
    assert (run.status, run.fields["steps"], run.fields["skipped_steps"], run.safety) == ("finished", 3, 1, "unsafe")
    assert [row.get("val_loss") for row in run.steps()] == [None, 0.5, None]
    assert (len(run.events()), len(run.probes())) == (2, 1)
    assert read()[0].fields == run.fields
    assert len(mantissa.runs()) == 1


def test_a_job_that_is_appended_after_a_killed_one_is_another_run():
    write([step(1), step(2)], ends=False)._close()
    with open("job.jsonl", "ab") as file:
        file.write(b'{"step":3,"lo')
    write([step(1)], job="b", name="again")
    summaries = [(run.status, run.fields["steps"], run.fields["variant"]) for run in read()]
    assert summaries == [("interrupted", 2, "mixed_float16"), ("finished", 1, "again")]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("not json", "line 3"),
        (json.dumps(step(7)), "step 7 follows step 1"),
        (json.dumps(step(2, loss="high")), "line 3: loss is"),
        (json.dumps({"mantissa_log": 2}), "newer Mantissa"),
    ],
)
def test_a_damaged_line_is_named_and_what_came_before_it_is_kept(line, said):
    write([step(1)], ends=False)._close()
    with open("job.jsonl", "a") as file:
        file.write(f"{line}\n{json.dumps(step(3))}\n")
    with pytest.raises(mantissa.MantissaError, match=said):
        read()
    assert [(run["status"], run["steps"]) for run in mantissa.runs()] == [("interrupted", 1)]


def test_a_damaged_last_line_is_not_taken_for_one_that_was_cut_off():
    write([step(1)], ends=False)._close()
    with open("job.jsonl", "a") as file:
        file.write('{"end": "finished",}\n')
    with pytest.raises(mantissa.MantissaError, match="line 3"):
        read()


def test_ranks_are_merged_and_the_earliest_fault_is_named():
    skipped = step(0, skipped=True)
    by_rank = [
        [step(1, 1.0, modules=[module("a", [1])]), skip(2, "late", "backward"), skip(3, "b", "forward", 9)],
        [step(1, 2.0, modules=[module("a", [8])]), skip(2, "early", "forward", 5), skip(3, "a", "forward", 4)],
        [step(1, 6.0), skipped | {"step": 2}, skip(3, "a", "forward", 4)],
    ]
    by_rank[0].append(skip(4, "a", "backward", source="gradients"))
    by_rank[1].append(skip(4, "a", "backward", source="gradients"))
    by_rank[2].append(skip(4, "b", "backward", 7, replayed=1e12))
    for rank, lines in enumerate(by_rank):
        write([step(1)], job="earlier", rank=rank, ranks=3)
        write(lines, rank=rank, ranks=3)
    run = read()[-1]
    assert run.steps()[0]["loss"] == 3
    assert run.probes()[0]["outputs"]["counts"] == [1, 0, 0, 1]
    causes = [(x["layer"], x["pass"], x["rank"], x["kind"]) for x in run.events()]
    assert causes == [
        ("early", "forward", 1, "forward-overflow"),
        ("a", "forward", 1, "forward-overflow"),
        ("b", "backward", 2, "backward-overflow"),
    ]
    assert "on ranks 1, 2, in the forward pass of a" in run.explain(3)["cause"]
    assert run.findings[0]["rank"] == 1
    run.export("events.csv", table="events")
    assert [row["rank"] for row in csv.DictReader(Path("events.csv").read_text().splitlines())] == ["1", "1", "2"]


def test_a_missing_rank_is_said_and_a_failed_one_gives_the_reason():
    write([step(1), step(2)], ranks=3, ends=False)._close()
    write([step(1), step(2)], rank=2, ranks=3, ends=False).end(MemoryError("out of memory"))
    (run,) = read()
    assert (run.status, run.fields["reason"]) == ("failed", "On rank 2: MemoryError: out of memory")
    assert ["no log of rank 1" in x["cause"] for x in run.events()] == [True]


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ({"replayed": 1e6}, "scale-probing"),
        ({}, "scale-probing"),
        ({"replayed": 1e9}, "backward-overflow"),
        ({"replayed": math.inf}, "backward-overflow"),
        ({"is_nan": True}, "not-a-number"),
        ({"is_nan": True, "replayed": 1e6}, "scale-probing"),
    ],
)
def test_a_gradient_that_would_fit_unscaled_is_no_fault(fault, kind):
    write([*map(step, range(1, 20)), skip(20, "a", "backward", **fault)])
    (run,) = read()
    assert run.explain()["kind"] == kind
    assert [x["kind"] for x in run.findings] == ([] if kind == "scale-probing" else [kind])


def test_narrower_formats_are_judged_at_their_exact_limits():
    def kinds(values, dtype="bfloat16"):
        path = f"{len(mantissa.runs())}.jsonl"
        write([step(1, modules=[module("a", values, dtype)])], path, path=path, header={"policy": f"mixed_{dtype}"})
        return sorted(x["kind"] for x in read(path)[0].findings)

    assert kinds([448, 1]) == []
    assert kinds([450, 1]) == kinds([65504, 1000]) == ["float8-overflow"]
    assert kinds([65536, 1000]) == ["float16-overflow", "float8-overflow"]
    assert kinds([1.01 * 2**-25] * 2) == []
    assert kinds([0.99 * 2**-25] * 2) == ["float16-flush"]
    assert kinds([1, 1.01 * 2**-18]) == []  # Scaled by 256, it is over half of FP8's smallest number.
    assert kinds([1, 0.99 * 2**-18]) == ["float8-flush"]
    assert kinds([1000, 1e-6], "float16") == []


def test_every_command_takes_a_watched_run_or_says_why_not():
    hostile = "<script>alert(1)</script>"
    lines = [step(i, 2 / i, modules=[module(hostile, [i])]) for i in range(1, 21)]
    write([*lines, skip(21, hostile, "forward")], header={"title": hostile})
    write([*lines, step(21, 0.1)], job="b", header={"title": hostile, "policy": "float32", "loss_scaling": "off"})
    write([*lines, step(21, 0.1)], job="c", header={"title": hostile, "policy": "mixed_bfloat16"})
    write([*lines, step(21, 0.1)], job="d", header={"model": "Another", "policy": "mixed_bfloat16"})
    half, *_ = read()
    groups = [x for x in program.run("compare", 1, 2, 3, 4) if "verdict" in x]
    assert [x.get("safety") for x in groups] == ["unsafe", None, "inconclusive", "inconclusive"]
    assert ["harm" in x for x in groups[2:]] == [True, False]  # Another model is not set beside that float32 run.
    for name in ["r.csv", "r.jsonl", "r.html", "r.pdf"]:
        half.export(name)
        assert Path(name).stat().st_size > 500
    half.export("board", format="tensorboard")
    assert list(Path("board").rglob("events.*"))
    assert hostile not in Path("r.html").read_text() + half._repr_html_() + half.events()._repr_html_()
    assert "&lt;script&gt;" in Path("r.html").read_text()
    with pytest.raises(mantissa.MantissaError, match=r"job\.jsonl"):
        half.export("job.jsonl")
    for command in [["resume", 1], ["fork", 1, "--policy=float32"], ["explain", 1, "--fix"]]:
        with pytest.raises(mantissa.MantissaError, match="is a watched job"):
            program.run(*command)
    with pytest.raises(mantissa.MantissaError, match="is a watched job"):
        half.export("model.mantissa")


def test_the_program_follows_a_log_as_it_grows(empty_store):
    log = write([step(1)], ends=False, store=True)
    for count in (1, 2):
        deadline = time.monotonic() + 60
        while [(x["status"], x["steps"]) for x in mantissa.runs()] != [("running", count)]:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        log.write(step(count + 1))
    log.end(KeyboardInterrupt())
    assert (log.run.status, log.run.fields["steps"]) == ("stopped", 3)


def test_a_disk_that_fills_up_costs_one_warning_and_keeps_the_steps_so_far():
    script = "from test_job_log import *; write(map(step, range(1, 1000)))"
    done = subprocess.run(
        [sys.executable, "-B", "-c", f"import sys; sys.path[:0] = {sys.path!r}; {script}"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("the rest of the job is not recorded")) == (0, 1)
    assert 40 < read()[0].fields["steps"] < 60


def test_samples_keep_to_their_share_of_the_time(monkeypatch):
    now = 0.0
    monkeypatch.setattr(time, "perf_counter", lambda: now)
    for cost, fewest in [(0.1, 200), (30.0, 10)]:
        schedule, sampled, started = SampleSchedule(None), [], now
        for number in range(1, 100_001):
            now += 1
            if schedule.is_due(number):
                sampled.append(number)
                now += cost
                schedule.record(cost, True)
        assert sampled[0] == 1
        assert fewest < len(sampled) < 300
        assert len(sampled) * cost <= 0.01 * (now - started)
