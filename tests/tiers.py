"""Divides slow cases between the default run and `pytest -m exhaustive`."""

import pytest


def sample_cases(cases, interval, get_id=str):
    """Return `cases` as parameters, of which only every `interval`th is in the default run."""
    return [
        pytest.param(case, id=get_id(case), marks=[pytest.mark.exhaustive] * bool(index % interval))
        for index, case in enumerate(cases)
    ]
