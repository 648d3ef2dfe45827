"""Installs a build, and holds the manual to that copy: its examples, its links and the options that it names.

The examples that need Keras or PyTorch are skipped without those. `scripts/check-frameworks manual` runs them all.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from run_page import SKIPPED, blocks_of, matches

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CMAKE_OPTIONS = {"--install", "--prefix"}


def furnish(folder: Path) -> None:
    """With the files that the pages take for the reader's own."""
    shutil.copy(ROOT / "docs/reference/verdict.md", folder / "book.txt")
    for number, picture in enumerate(sorted((ROOT / "docs/images").glob("*.png"))):
        (subfolder := folder / "photos" / ("cats", "dogs")[number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(picture, subfolder)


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


def output(*words: str) -> str:
    return subprocess.check_output(["mantissa", *words], text=True)


def check_installation(prefix: Path) -> None:
    lessons = [Path(json.loads(line)["path"]) for line in output("lesson", "--json").splitlines()]
    assert len(lessons) == 11 and all(prefix in path.resolve().parents for path in lessons), lessons
    manual = subprocess.check_output(["zcat", prefix / "share/man/man1/mantissa.1.gz"], text=True)
    assert output("--version").split()[1] in manual
    verbs = re.findall(r"^  ([\w-]+)  ", output("--help").partition("ommands:")[2], re.MULTILINE)
    assert len(verbs) > 10 and not [x for x in verbs if f"\n.B {x}\n" not in manual.replace("\\-", "-")], verbs

    def options_in(text: str) -> set[str]:
        return set(re.findall(r"(?<![\w#-])--[a-z][a-z-]*", text))

    options = options_in(output("--help") + "".join(output(verb, "--help") for verb in verbs))
    named = options_in("".join(page.read_text() for page in PAGES if page.stem not in ("figures", "architecture")))
    assert named - CMAKE_OPTIONS == options, (
        f"Unknown: {named - CMAKE_OPTIONS - options}. Not described: {options - named}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("pages", nargs="*", type=Path, default=PAGES)
    parser.add_argument("--skip-nothing", action="store_true", help="fail if an example cannot be run")
    parser.add_argument("--show", action="store_true", help="print what the examples print, and do not compare it")
    options = parser.parse_args()
    assert matches("Safe: 1.5% above ...", "Safe:  2% below it") and not matches("Safe: 1.5%", "Unsafe: 1.5%")
    failures = [f"broken link in {link}" for page in PAGES for link in broken_links(page)]
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch).resolve() / "déjà vu"
        subprocess.run(["cmake", "--install", options.build, "--prefix", prefix], stdout=subprocess.DEVNULL, check=True)
        os.environ |= {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "PYTHONPATH": f"{prefix}/share/mantissa/python"}
        os.environ |= {"MANTISSA_STORE": "runs.sqlite", "MANTISSA_PYTHON": sys.executable}
        os.environ |= {"XDG_CONFIG_HOME": scratch, "XDG_DATA_HOME": scratch}
        os.environ |= {
            "OMPI_MCA_rmaps_base_oversubscribe": "1",
            "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        }
        os.environ |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        os.environ |= {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
        if (prefix / "lib/mantissa/libmantissa_mpi.so").exists():
            os.environ["MANTISSA_HAS_MPI"] = "1"
        check_installation(prefix)
        for page in filter(blocks_of, options.pages):
            furnish(folder := Path(tempfile.mkdtemp(dir=scratch)))
            print("==", page, flush=True)
            command = [sys.executable, "-B", Path(__file__).resolve().with_name("run_page.py"), page.resolve()]
            status = subprocess.run(command + ["--show"] * options.show, cwd=folder, check=False).returncode
            if status != 0 and (status != SKIPPED or options.skip_nothing):
                failures.append(str(page))
    print(*(f"FAILED: {failure}" for failure in failures), sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
