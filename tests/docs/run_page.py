"""Runs the examples of one page of the manual, in order and in the current folder, as its reader would.

Usage: run_page.py PAGE [--show]. With --show it prints what each example prints, and compares nothing.

    ```sh          Commands that must succeed. Training is cut to a few steps.
    ```console     Commands after "$ ", each with what it must print.
    ```python      Code. A page's blocks share their variables. A text block right after one is what it must print.
    ```json NAME   A file that the reader saves as NAME.

Numbers and spacing may differ from what is shown, and "..." stands for any text. The word "varies" after a block's
language marks output whose words depend on the processor, so that only its first line is compared.
"""

import contextlib
import importlib.util
import io
import os
import re
import shlex
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SKIPPED = 77
FRAMEWORKS = "keras", "torch", "transformers"
# scripts/check-packages runs these.
SET_UP = re.compile(r"scripts/run$|scripts/test$|pip install \.$|export PATH=")
NUMBER = re.compile(r"[-+]?\d+(,\d{3})*(\.\d+)?(e[-+]?\d+)?")
# Like numbers, these words may differ from one processor to another.
VARYING_WORDS = re.compile(r"\b(above|below|native|emulated)\b")


@dataclass
class Block:
    language: str
    argument: str
    text: str
    output: "Block | None" = None


def blocks_of(page: Path) -> list[Block]:
    blocks: list[Block] = []
    text, end = page.read_text(), 0
    for found in re.finditer(r"^```(\w*) ?(.*)\n((?:.*\n)*?)```$", text, re.MULTILINE):
        block = Block(*found.groups())
        if block.language == "text" and blocks and not text[end : found.start()].strip():
            blocks[-1].output = block
        else:
            blocks.append(block)
        end = found.end()
    return blocks


def matches(shown: str, printed: str) -> bool:
    def plain(text: str) -> str:
        return "".join(VARYING_WORDS.sub("~", NUMBER.sub("#", text)).split())

    return re.fullmatch(".*".join(re.escape(plain(part)) for part in shown.split("...")), plain(printed)) is not None


def compare(shown: str, printed: str, block: Block) -> None:
    if "--show" in sys.argv:
        print(printed, flush=True)
        return
    if block.argument == "varies":
        shown = shown.partition("\n")[0] + " ..."
    if not matches(shown, printed):
        sys.exit(f"The page shows:\n{shown}\nBut it prints:\n{printed}")


def interrupt_a_run(launcher: list[str]) -> None:
    words = [*launcher, "train", "example:saw-tooth", "--backup-every", "1", "--json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        for _ in range(5):
            run.stdout.readline()
        run.send_signal(signal.SIGTERM)
        run.communicate()


def open_window(words: list[str]) -> None:
    """A file that cannot be opened is reported on standard error."""
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen", "XDG_RUNTIME_DIR": os.getcwd()}
    with subprocess.Popen(words, env=environment, stderr=subprocess.PIPE, text=True) as window:
        with contextlib.suppress(subprocess.TimeoutExpired):
            sys.exit(f"The window closed with status {window.wait(2)}.")
        window.kill()
        if "mantissa:" in (errors := window.stderr.read()):
            sys.exit(errors)


def run_command(line: str, is_shortened: bool) -> tuple[int, str]:
    words = shlex.split(line, comments=True)
    if SET_UP.match(" ".join(words)):
        return 0, ""
    print("$", shlex.join(words), flush=True)
    if words[0] == "mpirun" and "MANTISSA_HAS_MPI" not in os.environ:
        sys.exit(SKIPPED)
    if "mantissa" in words:
        verb = words.index("mantissa") + 1
        if verb == len(words) or not re.fullmatch(r"[a-z][a-z-]*", words[verb]):
            open_window(words)
            return 0, ""
        if words[verb] == "resume":
            interrupt_a_run(words[:verb])
        if is_shortened and words[verb] in ("train", "sweep", "advise") and not {"--steps", "--inference"} & set(words):
            words += ["--steps", "12"]
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    return done.returncode, done.stdout


def require_frameworks(block: Block) -> None:
    needed = [name for name in FRAMEWORKS if re.search(rf"^(import|from) {name}\b", block.text, re.MULTILINE)]
    if "export-model" in block.text:
        needed.append("transformers")
    for name in needed:
        if not importlib.util.find_spec(name):
            print(f"The rest of the page needs {name}.")
            sys.exit(SKIPPED)


def run_block(block: Block, variables: dict[str, object], path: Path) -> None:
    require_frameworks(block)
    if block.language == "python":
        path.write_text(block.text)  # torch.export reads the source.
        print(f"$ python {path}", flush=True)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(block.text, path.resolve(), "exec"), variables)
        if block.output:
            compare(block.output.text, printed.getvalue(), block.output)
    elif block.language == "sh":
        for line in block.text.splitlines():
            status, output = run_command(line, is_shortened=True)
            if status != 0:
                sys.exit(f"It exits with {status}:\n{output}")
    elif block.language == "console":
        for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE):
            status, output = run_command(line, is_shortened=False)
            if status not in (0, 1):  # 1 is for a run that fails, as some are meant to.
                sys.exit(f"It exits with {status}:\n{output}")
            compare(shown, output, block)
    elif block.language == "json" and block.argument:
        Path(block.argument).write_text(block.text)


if __name__ == "__main__":
    shared: dict[str, object] = {"__name__": "__main__"}
    for number, each in enumerate(blocks_of(Path(sys.argv[1]))):
        run_block(each, shared, Path(f"block_{number}.py"))
