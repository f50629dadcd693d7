"""Writing safely: whole files, and foreign text that stays text."""

import csv
import math
import os
import re
import shlex
import shutil
import sys
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

from mbrl_ref.errors import InputError

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)


@contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a draft path of the same name to write to. It replaces `path` only if the block succeeds.

    with whole_file("curve.png") as draft:
        figure.savefig(draft)
    """
    target = Path(path)
    if target.is_dir():
        raise InputError(f"cannot write {target}: it is a folder")
    if target.exists() and not target.is_file():  # A pipe or a device must not be replaced.
        yield target
        return
    real = target.resolve()
    if not real.parent.is_dir():
        raise InputError(f"cannot write {target}: the folder {target.parent} does not exist")
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=real.parent) as folder:
        draft = Path(folder, target.name)
        yield draft
        if real.exists():
            shutil.copymode(real, draft)
        os.replace(draft, real)


def write_csv(rows: Iterable[Iterable[object]], path: str | os.PathLike[str]) -> None:
    with whole_file(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def json_number(value: float | Fraction) -> float | str:
    """JSON has neither infinities nor fractions, so those are text."""
    if not isinstance(value, Fraction):
        return value if math.isfinite(value) else str(value)
    # Through Decimal, because str refuses integers of more than 4300 digits.
    return f"{Decimal(value.numerator)}/{Decimal(value.denominator)}"


def spreadsheet_safe(cell: str) -> str:
    """The cell, behind an apostrophe if a spreadsheet would run it as a formula. Numbers stay numbers."""
    runs = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if runs and not _NUMBER.fullmatch(cell) else cell


def command_line(words: Iterable[str]) -> str:
    """The words, quoted for this system's shell. Both shells of Windows understand double quotes."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(
        word if re.fullmatch(r"[\w=:./\\-]+", word) else '"' + word.replace('"', '""') + '"' for word in words
    )


def terminal_safe(text: str, *, keep_lines: bool = False) -> str:
    """The text with control and direction characters spelled out; `keep_lines` spares line feeds and tabs."""
    spared = "\n\t" if keep_lines else ""
    return "".join(
        ascii(character)[1:-1]
        if character not in spared and unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        else character
        for character in text
    )
