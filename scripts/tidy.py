"""Runs clang-tidy on every C++ file of a build. Usage: tidy.py BUILD_FOLDER [FILE...]

Most of its time goes on reading headers, so files are first read several at a time, as one. Those of a batch that shows
anything are read again one by one, and only that counts.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MOST_IN_A_BATCH = 12
PRIVATE_PART = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
DECLARED = re.compile(r"^(?:class|struct|enum class|using) (\w+)|^\w[^(={\n]*?(\w+) ?[(={]", re.MULTILINE)


@dataclass
class Source:
    path: Path
    flags: list[str]
    generated: list[str]  # The folders of its moc files.
    text: str

    def private_names(self) -> set[str]:
        return {kind or other for part in PRIVATE_PART.findall(self.text) for kind, other in DECLARED.findall(part)}

    def can_join(self, other: "Source") -> bool:
        has_macros = re.search(r"^#(define|undef)", self.text + other.text, re.MULTILINE)
        return self.flags == other.flags and not has_macros and not self.private_names() & other.private_names()


def files_in(unit: Path) -> list[Path]:
    is_joined = unit.parent.name == "Unity"
    return [Path(name) for name in re.findall(r'#include "(.*)"', unit.read_text())] if is_joined else [unit]


def sources_of(build: Path) -> list[Source]:
    sources = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        # Clang cannot read GCC's precompiled headers.
        command = re.sub(r" -Winvalid-pch -include \S+| -o \S+ -c .*", "", entry["command"])
        words = shlex.split(command)[1:]
        generated = [word for word in words if word.endswith("_autogen/include")]
        flags = [word for word in words if word not in generated and word != "-Wno-subobject-linkage"]
        for path in files_in(Path(entry["file"])):
            if build not in path.parents:
                sources[path] = Source(path, flags, generated, path.read_text())
    return [sources[path] for path in sorted(sources)]


def batches_of(sources: list[Source]) -> list[list[Source]]:
    batches: list[list[Source]] = []
    for source in sources:
        fitting = (each for each in batches if len(each) < MOST_IN_A_BATCH and all(map(source.can_join, each)))
        if batch := next(fitting, None):
            batch.append(source)
        else:
            batches.append([source])
    return sorted(batches, key=len, reverse=True)


def joined(batch: list[Source]) -> str:
    """An include is dropped where an earlier file has it, so that one that a file repeats itself still shows."""
    lines: list[str] = []
    for place, source in enumerate(batch):
        earlier = {line for line in lines if line.startswith("#include")}
        lines += [f"#define main main{place}", *(line for line in source.text.splitlines() if line not in earlier)]
        lines.append("#undef main")
    return "\n".join(lines) + "\n"


def findings(path: Path, batch: list[Source], scratch: Path) -> str:
    # Clang finds deprecated calls inside libstdc++ 12's own stable_sort. The compiler reports those in our code.
    flags = [*batch[0].flags, "-Wno-deprecated-declarations", f"-isystem{scratch}"]
    flags += [folder for source in batch for folder in source.generated]
    command = ["clang-tidy-22", "--quiet", f"--config-file={ROOT}/.clang-tidy", str(path), "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return "" if result.returncode == 0 else result.stdout or result.stderr or f"clang-tidy failed on {path}\n"


def is_clean(place: int, batch: list[Source], scratch: Path) -> bool:
    if len(batch) > 1:
        together = scratch / f"batch{place}.cpp"
        together.write_text(joined(batch))
        if not findings(together, batch, scratch):
            return True
    found = "".join(findings(source.path, [source], scratch) for source in batch)
    print(found, end="", flush=True)
    return not found


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    scratch = build / "lint"
    scratch.mkdir(exist_ok=True)
    # Clang's own omp.h comes in a package that displaces other versions of it, so it borrows GCC's, less the one
    # attribute that it cannot read.
    header = subprocess.check_output(["g++", "-print-file-name=include/omp.h"], text=True).strip()
    (scratch / "omp.h").write_text(Path(header).read_text().replace("__malloc__ (omp_free),", ""))

    named = {Path(name).resolve() for name in sys.argv[2:]}
    batches = batches_of([source for source in sources_of(build) if not named or source.path in named])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda each: is_clean(each[0], each[1], scratch), enumerate(batches)))
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
