"""Columns under unusual names that would change the answer. They are asked about, never used or ignored on a guess."""

import re
from collections.abc import Collection, Mapping

from mbrl_ref.errors import InputError
from mbrl_ref.formats.columns import plain
from mbrl_ref.formats.sheet import Sheet
from mbrl_ref.mdp.numbers import to_float

ENDING = re.compile("done|termin|final|finish|absorb|goal|over$|end$")
CUTTING = re.compile("trunc|timeout|limit|cut")
CHANCE = re.compile(r"prob|likel|chance|^tr?$|^trans|^[pt]s")
"""The last one is for P(s'|s,a) and T(s,a,s')."""
POLICY = re.compile("act|policy|behav|explor")


def refuse_overlooked(table: Sheet, named: Mapping[str, str]) -> None:
    """A role that the user has named, if only as absent, is settled."""
    settled = {*table.columns, *named}
    for name, texts in table.unused.items():
        word, values = plain(name), {text.strip().casefold() for text in texts} - {""}
        in_words = bool(values) and values <= {"true", "false"}
        numbers = {to_float(text.replace(",", ".")) for text in values}
        is_flag = in_words or (bool(numbers) and numbers <= {0, 1})
        if not settled & {"terminal", "done"} and (in_words or (is_flag and ENDING.search(word))):
            _ask(name, "terminal", "mark the steps that end an episode")
        ends_by_done = "done" in table.columns and "terminal" not in table.columns
        if ends_by_done and "truncated" not in settled and is_flag and CUTTING.search(word):
            _ask(name, "truncated", "mark the episodes that were cut short")
        if (
            "probability" not in settled
            and _are_shares(numbers)
            and CHANCE.search(word)
            and not POLICY.search(word)
        ):
            _ask(name, "probability", "hold each outcome's probability")
    if "count" in table.columns and "probability" not in table.columns and "count" not in named:
        _ask(table.columns["count"].name, "count", "say how often each row happened")


def _are_shares(numbers: Collection[float]) -> bool:
    return all(0 <= one <= 1 for one in numbers) and any(0 < one < 1 for one in numbers)


def _ask(name: str, role: str, meaning: str) -> None:
    raise InputError(
        f"column {name!r} may {meaning}: if so, use --column {role}={name}, and if not, --column {role}="
    )
