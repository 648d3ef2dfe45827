"""Installs a build, and runs on that copy the commands that the README and docs/ show.

Usage: check_manual.py BUILD_FOLDER. Training is cut to a few steps; nothing else about a command is changed.
"""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KERAS = ROOT / "tests/fixtures/keras/3.16"
FEW_STEPS = {"train": ["--steps", "12"], "sweep": ["--steps", "12"], "advise": ["--steps", "12"]}


def blocks(page: Path, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page: Path) -> list[list[str]]:
    lines = "".join(blocks(page, "sh")).replace("scripts/run ", "mantissa ").splitlines()
    every = [shlex.split(line, comments=True) for line in lines]
    return [words for words in every if "mantissa" in words[:-1] and words[0] in ("mantissa", "mpirun")]


def furnish(folder: Path) -> None:
    """With the files that the pages take for the reader's own."""
    (folder / "projects").symlink_to(ROOT / "projects")
    for name, source in {
        "model.keras": KERAS / "rmsprop.keras",
        "model.h5": KERAS / "functions.h5",
        "data.npz": KERAS / "rmsprop.data.npz",
        "model.pt2": ROOT / "tests/fixtures/pytorch/2.13/decoder.pt2",
        "text.safetensors": ROOT / "tests/fixtures/pytorch/2.13/decoder.safetensors",
        "photo.png": ROOT / "docs/images/start.png",
        "my.mantissa": ROOT / "projects/saw-tooth.mantissa",
    }.items():
        shutil.copy(source, folder / name)
    rows = [f"{40 + i},{'north' if i % 3 else 'south'},{1500.5 * (40 + i) + i % 3 * 9000}" for i in range(100)]
    (folder / "houses.csv").write_text("\n".join(["area,district,price", *rows]))
    (folder / "mine.lesson").write_text(blocks(ROOT / "docs/lessons.md", "json")[0])


def interrupt_a_run(launcher: list[str], folder: Path) -> None:
    words = [*launcher, "train", "example:saw-tooth", "--backup-every", "1", "--json"]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        for _ in range(5):
            run.stdout.readline()
        run.send_signal(signal.SIGTERM)
        run.communicate()


def works(words: list[str], folder: Path) -> bool:
    verb = words.index("mantissa") + 1
    if words[verb] == "resume":
        interrupt_a_run(words[:verb], folder)
    shortened = words + ([] if {"--steps", "--inference"} & set(words) else FEW_STEPS.get(words[verb], []))
    done = subprocess.run(shortened, cwd=folder, capture_output=True, text=True, check=False)
    print(
        "ok  " if done.returncode == 0 else "FAIL",
        shlex.join(words),
        done.stderr if done.returncode else "",
        flush=True,
    )
    return done.returncode == 0


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page: Path) -> list[str]:
    broken = []
    for link in re.findall(r"\]\(([^):]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{page.name}: {link}")
    return broken


def check_installation(prefix: Path) -> None:
    def output(*words: str) -> str:
        return subprocess.check_output(["mantissa", *words], text=True)

    lessons = [Path(json.loads(line)["path"]) for line in output("lesson", "--json").splitlines()]
    assert len(lessons) == 11 and all(prefix in path.resolve().parents for path in lessons), lessons
    manual = subprocess.check_output(["zcat", prefix / "share/man/man1/mantissa.1.gz"], text=True)
    assert output("--version").split()[1] in manual
    verbs = re.findall(r"^  (\w+)  ", output("--help").partition("ommands:")[2], re.MULTILINE)
    assert len(verbs) > 10 and not [verb for verb in verbs if f"\n.B {verb}\n" not in manual], verbs


def main() -> int:
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    broken = [link for page in pages for link in broken_links(page)]
    assert not broken, broken
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch).resolve() / "déjà vu"
        subprocess.run(["cmake", "--install", sys.argv[1], "--prefix", prefix], stdout=subprocess.DEVNULL, check=True)
        os.environ["PATH"] = f"{prefix}/bin:{os.environ['PATH']}"
        os.environ |= {"MANTISSA_STORE": "runs.sqlite", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
        os.environ |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        os.environ |= {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
        check_installation(prefix)
        has_mpi = (prefix / "lib/mantissa/libmantissa_mpi.so").exists()
        for page in pages:
            folder = Path(scratch) / page.stem
            folder.mkdir()
            furnish(folder)
            results += [works(words, folder) for words in commands(page) if has_mpi or words[0] != "mpirun"]
    return 0 if len(results) > 20 and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
