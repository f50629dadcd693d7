"""Turns the cases into vectors, and the vectors into files."""

import itertools
import json
import os
from collections.abc import Mapping
from pathlib import Path

from mbrl_ref.errors import InputError
from mbrl_ref.formats.output import whole_file
from mbrl_ref.oracle.vectors.case import Case
from mbrl_ref.oracle.vectors.listings import LISTINGS, Listing
from mbrl_ref.oracle.vectors.recording import Recording

VERSION = 1
TOLERANCE = 1e-5
"""Absolute. The values are small and the cases short, so this admits float32."""
WIDTH = 120


def export(folder: str | os.PathLike[str]) -> tuple[Path, ...]:
    """Writes a JSON file for each listing into `folder`, which is made if need be. Returns the files."""
    target = Path(folder)
    if target.exists() and not target.is_dir():
        raise InputError(f"cannot write the vectors into {target}: it is a file, not a folder")
    files = {name: target / f"{name}.json" for name in LISTINGS}
    for name, file in files.items():
        if file.exists() and f'"id": "{name}/'.encode() not in file.read_bytes():
            raise InputError(f"{file} is not a file of {name} vectors; move it, or name another folder")
    target.mkdir(parents=True, exist_ok=True)
    for name, listing in LISTINGS.items():
        vectors = [_vector(name, listing, case) for case in listing.cases]
        with whole_file(files[name]) as draft:
            text = _laid_out({"listing": name, "version": VERSION, "vectors": vectors}, "")
            draft.write_bytes(f"{text}\n".encode())
    return tuple(files.values())


def _vector(name: str, listing: Listing, case: Case) -> dict[str, object]:
    fields = {**listing.settings, **{key: values[0] for key, values in listing.options.items()}, **case.given}
    steps = _run(listing, case, fields)
    return {
        "id": f"{name}/{case.name}",
        "line": case.line,
        "fault": case.fault,
        "description": case.description,
        "tolerance": TOLERANCE,
        "settings": {key: value for key, value in fields.items() if key not in listing.options},
        "options": _options_that_agree(listing, case, fields, steps),
        "steps": steps,
    }


def _run(listing: Listing, case: Case, fields: Mapping[str, object]) -> list[object]:
    answer = listing.start(fields)
    steps: list[object] = []
    for step in case.steps:
        chance = Recording(step.script)
        result = answer(step.request, chance)
        steps.append({"input": step.request, "choices": chance.choices, "expect": result})
    return steps


def _options_that_agree(
    listing: Listing, case: Case, fields: Mapping[str, object], steps: list[object]
) -> dict[str, list[object]]:
    """The case's options, widened a value at a time while every combination gives the same steps."""

    def agrees(options: dict[str, object]) -> bool:
        try:
            return _run(listing, case, {**fields, **options}) == steps
        except InputError:  # The script is impossible under these options.
            return False

    held = {name: [fields[name]] for name in listing.options}
    for name, values in listing.options.items():
        for value in values:
            combinations = itertools.product(*(held | {name: [value]}).values())
            if value != fields[name] and all(agrees(dict(zip(held, c, strict=True))) for c in combinations):
                held[name].append(value)
    return held


def _laid_out(value: object, indent: str) -> str:
    """JSON with each part on one line if it fits. `json.dumps` would give every number a line."""
    line, inner = json.dumps(value), f"{indent}  "
    if len(inner) + len(line) <= WIDTH - len('"description": '):
        return line
    if isinstance(value, dict):
        parts, brackets = [f'"{key}": {_laid_out(part, inner)}' for key, part in value.items()], "{}"
    elif isinstance(value, list | tuple) and not isinstance(value[0], list):  # A table stays on one line.
        parts, brackets = [_laid_out(part, inner) for part in value], "[]"
    else:
        return line
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(parts) + f"\n{indent}{brackets[1]}"
