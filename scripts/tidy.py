"""Runs clang-tidy on the C++ files of a build that have changed.

A file has changed if it, a project header that it includes, its flags or the linter's settings differ from when it was
last found clean in this build folder. In a new build folder that is every file.

Most of clang-tidy's time goes on reading headers, so files are first read several at a time, as one. Those of a batch
that shows anything are read again one by one, and only that counts.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG_TIDY = "clang-tidy-22"
SETTINGS = {ROOT / ".clang-tidy", Path(__file__).resolve()}
MAX_BATCH_SIZE = 16
PRIVATE_PART = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
DECLARED = re.compile(r"^(?:class|struct|enum class|using) (\w+)|^\w[^(={\n]*?(\w+) ?[(={]", re.MULTILINE)


@cache
def with_headers(path: Path) -> frozenset[Path]:
    """The file, and every header of the project that it includes, directly or not."""
    included = re.findall(r'^#include "(.*\.h)"', path.read_text(), re.MULTILINE)
    return frozenset({path}).union(*(with_headers(ROOT / name) for name in included))


@dataclass
class Source:
    path: Path
    flags: list[str]
    generated: list[str]  # The folders of its moc files.
    text: str

    def inputs(self) -> frozenset[Path]:
        return with_headers(self.path) | SETTINGS

    def digest(self) -> str:
        contents = b"".join(path.read_bytes() for path in sorted(self.inputs()))
        return hashlib.sha256(shlex.join(self.flags).encode() + contents).hexdigest()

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
        fitting = (each for each in batches if len(each) < MAX_BATCH_SIZE and all(map(source.can_join, each)))
        if batch := next(fitting, None):
            batch.append(source)
        else:
            batches.append([source])
    return sorted(batches, key=len, reverse=True)


def joined(batch: list[Source]) -> str:
    """An include is dropped where an earlier file has it, so that one that a file repeats itself still shows."""
    lines: list[str] = []
    for index, source in enumerate(batch):
        earlier = {line for line in lines if line.startswith("#include")}
        lines += [f"#define main main{index}", *(line for line in source.text.splitlines() if line not in earlier)]
        lines.append("#undef main")
    return "\n".join(lines) + "\n"


def findings(path: Path, batch: list[Source], scratch: Path) -> str:
    # Clang finds deprecated calls inside libstdc++ 12's own stable_sort. The compiler reports those in our code.
    flags = [*batch[0].flags, "-Wno-deprecated-declarations", f"-isystem{scratch}"]
    flags += [folder for source in batch for folder in source.generated]
    command = [CLANG_TIDY, "--quiet", f"--config-file={ROOT}/.clang-tidy", str(path), "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return "" if result.returncode == 0 else result.stdout or result.stderr or f"clang-tidy failed on {path}\n"


def clean_sources(index: int, batch: list[Source], scratch: Path) -> list[Source]:
    """Lints a batch, prints what is found, and returns the files that have nothing."""
    if len(batch) > 1:
        together = scratch / f"batch{index}.cpp"
        together.write_text(joined(batch))
        if not findings(together, batch, scratch):
            return batch
    found = [findings(source.path, [source], scratch) for source in batch]
    print("".join(found), end="", flush=True)
    return [source for source, text in zip(batch, found, strict=True) if not text]


def changed_since(revision: str) -> set[Path]:
    commands = (["diff", "--name-only", revision, "--"], ["ls-files", "--others", "--exclude-standard"])
    listed = "".join(subprocess.check_output(["git", *command], cwd=ROOT, text=True) for command in commands)
    return {ROOT / name for name in listed.splitlines()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--since", metavar="REVISION", help="also pass over files that are as they were in this commit")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    scratch = build / "lint"
    scratch.mkdir(exist_ok=True)
    # Clang's own omp.h comes in a package that displaces other versions of it, so it borrows GCC's, less the one
    # attribute that it cannot read.
    header = subprocess.check_output(["g++", "-print-file-name=include/omp.h"], text=True).strip()
    (scratch / "omp.h").write_text(Path(header).read_text().replace("__malloc__ (omp_free),", ""))

    sources = sources_of(build)
    if not sources:
        sys.exit(f"{build} has no source files")
    record = scratch / "clean.txt"
    clean = set(record.read_text().split()) if record.exists() else set()
    digests = {source.path: source.digest() for source in sources}
    due = [source for source in sources if digests[source.path] not in clean]
    if arguments.since:
        changed = changed_since(arguments.since)
        due = [source for source in due if source.inputs() & changed]
    print(f"clang-tidy reads {len(due)} of {len(sources)} files.", flush=True)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = pool.map(lambda each: clean_sources(each[0], each[1], scratch), enumerate(batches_of(due)))
        passed = [digests[source.path] for batch in results for source in batch]
    record.write_text("\n".join(sorted(clean.intersection(digests.values()).union(passed))))
    return 0 if len(passed) == len(due) else 1


if __name__ == "__main__":
    sys.exit(main())
