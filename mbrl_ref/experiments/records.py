"""Runs and figures as rows and JSON, for other tools."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat

import numpy as np

from mbrl_ref.envs.grid import OPEN, START
from mbrl_ref.experiments.panel_data import Chart, Panel, ValueMap
from mbrl_ref.experiments.result import RECORD_KEYS, AnyPlayer, RecordKind, Result
from mbrl_ref.formats.output import spreadsheet_safe

type Row = Sequence[object]


def run_rows(results: Iterable[Result[AnyPlayer]], kind: RecordKind) -> Iterator[Row]:
    """A header, then a row for each step, episode or evaluation of each run. All count from 1."""
    yield RECORD_KEYS[kind]
    for result in results:
        yield from (row[: len(RECORD_KEYS[kind])] for row in result.iterate_rows(kind))


def panel_rows(panels: Sequence[Panel]) -> Iterator[Row]:
    """A header, then a row for each point of each curve, or for each cell of each map."""
    if isinstance(panels[0], Chart):
        yield "panel", "curve", "x", "mean", "margin", "runs"
    else:
        yield "panel", "row", "column", "state", "value", "best_actions"
    for panel in panels:
        title = spreadsheet_safe(panel.title.partition("\n")[0])
        if isinstance(panel, Chart):
            for curve in panel.curves:
                label = spreadsheet_safe(curve.label)
                yield from zip(repeat(title), repeat(label), curve.x, curve.mean, curve.margin, curve.runs)
        elif isinstance(panel, ValueMap):
            for row, column, state in panel.grid.cells(OPEN + START):
                yield title, row, column, state, panel.values[state], " ".join(map(str, panel.best[state]))


def run_fields(result: Result[AnyPlayer]) -> dict[str, object]:
    """All of a run that JSON can hold."""
    return {
        "seed": result.seed,
        "rewards": result.rewards,
        "episode_lengths": result.episode_lengths,
        "episode_returns": result.episode_returns,
        "truncated": result.truncated,
        "updates": result.updates,
        "evaluations": [score._asdict() for score in result.evaluations],
        "q": np.asarray(result.agent.q).tolist() if hasattr(result.agent, "q") else None,
    }
