"""The `mantissa` command that pip installs."""

import os
import sys

from . import program
from .errors import ProgramNotFoundError


def main() -> int:
    arguments = sys.argv[1:]
    if arguments[:1] == ["export-model"]:
        from . import hub

        return hub.main(arguments[1:])
    try:
        path = program.find()
    except ProgramNotFoundError as error:
        print(f"mantissa: {error}", file=sys.stderr)
        return 1
    os.execve(path, [str(path), *arguments], program.environment())


if __name__ == "__main__":
    sys.exit(main())
