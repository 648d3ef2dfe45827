"""What the functions return. Each prints as text, shows as HTML in a notebook, and keeps the program's JSON."""

import html
import os
import tempfile
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import program
from .program import Line

_COLORS = {"safe": "#2e9e6b", "unsafe": "#d64550", "inconclusive": "#d9962b"}
_SHOWN_ROWS = 40
_LINE_WIDTH = 120


def _wrapped(text: str) -> str:
    return "\n".join(textwrap.fill(line, _LINE_WIDTH, break_long_words=False) for line in text.splitlines())


class Table(list[Line]):
    """A list of dicts, which `pandas.DataFrame(table)` takes too. It shows `columns`, or else all that it has."""

    def __init__(self, rows: Iterable[Line] = (), columns: Sequence[str] = ()) -> None:
        super().__init__(rows)
        present = dict.fromkeys(key for row in self for key in row)
        self.columns = [name for name in columns or present if name in present]

    def _cells(self) -> list[list[str]]:
        def cell(value: object) -> str:
            return "" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)

        half = _SHOWN_ROWS // 2
        gap = dict.fromkeys(self.columns, "…")
        rows = self if len(self) <= _SHOWN_ROWS else [*self[:half], gap, *self[-half:]]
        return [self.columns, *([cell(row.get(name)) for name in self.columns] for row in rows)]

    def __repr__(self) -> str:
        if not self:
            return "(no rows)"
        cells = self._cells()
        widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)][:-1]
        lines = []
        for *first, last in cells:  # The last column may hold sentences.
            wrapped = textwrap.wrap(last, max(40, _LINE_WIDTH - sum(widths)), break_long_words=False)
            lines.append("".join(map(str.ljust, first, widths)) + ("\n" + " " * sum(widths)).join(wrapped))
        return "\n".join(line.rstrip() for line in lines)

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return "<tr>" + "".join(f'<{tag} style="text-align:left">{html.escape(x)}</{tag}>' for x in cells) + "</tr>"

        header, *body = self._cells()
        return f"<table>{row(header, 'th')}{''.join(row(cells, 'td') for cells in body)}</table>"


@dataclass(repr=False)
class _Verdict:
    fields: Line  # All that the command prints with --json.

    @property
    def safety(self) -> str:
        """Is "safe", "unsafe" or "inconclusive"."""
        return str(self.fields["safety"])

    @property
    def message(self) -> str:
        return str(self.fields["message"])

    @property
    def findings(self) -> Table:
        """The gravest comes first."""
        return Table(self.fields["findings"], ["step", "layer", "pass", "rank", "kind"])

    @property
    def notices(self) -> list[str]:
        """Remarks on the model and the data, and hazards."""
        return list(self.fields.get("notices", []))

    def _heading(self) -> str:
        raise NotImplementedError

    def _details(self) -> Table:
        return self.findings

    def __repr__(self) -> str:
        details = self._details()
        message, *notices = map(_wrapped, [self.message, *self.notices])
        return "\n\n".join([f"{self._heading()}\n{message}", *([repr(details)] if details else []), *notices])

    def _repr_html_(self) -> str:
        details = self._details()
        return (
            f'<div style="border-left:4px solid {_COLORS[self.safety]};padding-left:12px">'
            f"<b>{html.escape(self._heading())}</b>"
            f"{''.join(f'<p>{html.escape(line)}</p>' for line in self.message.splitlines())}"
            f"{details._repr_html_() if details else ''}"
            f"{''.join(f'<p><small>{html.escape(notice)}</small></p>' for notice in self.notices)}</div>"
        )


class Advice(_Verdict):
    """`safety` and `findings` are about the policy as it was asked. The rest is about the advised one."""

    @property
    def status(self) -> str:
        return str(self.fields["status"])

    @property
    def layers(self) -> list[str]:
        """The modules that must stay wider."""
        return list(self.fields["layers"])

    @property
    def policy(self) -> str | None:
        """The policy of all the others. It is None if the search found no advice."""
        policy: str | None = self.fields["advised_policy"]
        return policy

    @property
    def layer_policies(self) -> dict[str, str]:
        return dict(self.fields["layer_policies"])

    @property
    def remedies(self) -> list[str]:
        """Any of "loss-scaling", "float32-loss" and "master-weights"."""
        return list(self.fields["remedies"])

    def curve(self) -> Table:
        """For a recipe: the harm of each plan, against the share of its arithmetic that stays narrow."""
        return Table(self.fields.get("curve", []), ["narrow_share", "estimated_harm", "harm", "safety", "advised"])

    def _heading(self) -> str:
        return f"{self.fields['policy']}: {self.safety}"

    def _details(self) -> Table:
        evidence = self.fields["evidence"]
        return Table({"layer": x, "policy": self.layer_policies.get(x), "evidence": evidence[x]} for x in self.layers)


@dataclass(repr=False)
class Run(_Verdict):
    """A run in the store, as it stood when this was made."""

    store: str | os.PathLike[str] | None = None

    @property
    def id(self) -> int:
        return int(self.fields["run"])

    @property
    def status(self) -> str:
        return str(self.fields["status"])

    def steps(self) -> Table:
        return self._log("steps", ["step", "loss", "twin_loss", "loss_scale", "skipped", "val_loss"])

    def events(self) -> Table:
        return self._log("events", ["step", "layer", "pass", "rank", "kind", "cause"])

    def probes(self) -> Table:
        """A row for each layer at each step that was probed."""
        shown = ["step", "layer", "policy", "largest_output", "largest_gradient", "lost_updates", "output_error"]
        return self._log("probes", shown)

    def explain(self, step: int | None = None) -> Line:
        """Returns what `mantissa explain --json` prints: the cause of that skip, or of the first that is a fault."""
        return program.run("explain", self.id, *program.options({"step": step, "store": self.store}))[-1]

    def rank(self, recipe: str) -> Table:
        """The layers by the harm that a recipe, such as "nvfp4", would do in each. The run may be in bfloat16."""
        lines = program.run("explain", self.id, *program.options({"recipe": recipe, "store": self.store}))
        return Table(lines, ["layer", "harm_share", "arithmetic_share"])

    def export(self, path: str | os.PathLike[str], **options: Any) -> None:
        """Writes a log, a report or the model, as `mantissa export` does for that name."""
        given = program.options({"out": path, "store": self.store, **options})
        program.run("export", self.id, *given, as_json=False)

    def _log(self, table: str, columns: Sequence[str]) -> Table:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "log.jsonl")
            self.export(path, table=table)
            with path.open(encoding="utf-8") as lines:
                return Table(map(program.parse_line, lines), columns)

    def _heading(self) -> str:
        fields = self.fields
        return (
            f"Run {self.id}, {fields['policy']}: {self.status}, with {fields['skipped_steps']} of {fields['steps']} "
            "steps skipped"
        )
