import os
import subprocess
import sys
from pathlib import Path

import pytest

import mantissa

pytest.importorskip("torch")
from torchrun_job import FAULTS


@pytest.mark.parametrize("strategy", ["ddp", "ddp-compiled", "ddp-with-collective", "fsdp1", "fsdp2", "fsdp2-compiled"])
def test_planted_faults_are_named_by_module_pass_and_rank(strategy):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "GLOO_SOCKET_IFNAME": "lo"}
    script = Path(__file__).with_name("torchrun_job.py")
    done = subprocess.run([*launcher, script, strategy], env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-4000:]
    assert ("mantissa:" in done.stderr) == (strategy == "ddp-with-collective"), done.stderr[-4000:]

    (summary,) = mantissa.runs()
    assert (summary["status"], summary["steps"], summary["skipped_steps"]) == ("finished", 110, len(FAULTS))
    run = mantissa.load_run()
    for step, (rank, module, gain, _) in FAULTS.items():
        cause = run.explain(step)
        # A model that cannot be replayed is seen block by block where it is compiled, and later until it has a fault.
        if strategy == "fsdp2-compiled" or (step == 107 and strategy not in ("ddp", "ddp-compiled")):
            module = module.removesuffix(".mlp.2")
        assert (cause["layer"], cause["pass"], cause["rank"]) == (module, gain.removesuffix("_gain"), rank)
        assert f"on rank {rank}, " in cause["cause"]
