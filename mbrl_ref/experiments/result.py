"""What a run leaves behind."""

import math
from collections.abc import Iterator, Mapping
from itertools import accumulate, count, pairwise, repeat
from typing import Generic, Literal, NamedTuple, TypeVar

import attrs
import numpy as np

from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.algorithms.mcts import MCTS
from mbrl_ref.errors import InputError, LimitError
from mbrl_ref.experiments.loop import Actor
from mbrl_ref.experiments.outside import OutsideAgent
from mbrl_ref.tables.value import restore_with_defaults

type AnyPlayer = Agent | MCTS | OutsideAgent | Actor
type RecordKind = Literal["steps", "episodes", "evaluations"]
RECORD_KEYS = {
    "steps": ("seed", "step", "episode", "reward"),
    "episodes": ("seed", "episode", "steps", "return", "truncated"),
    "evaluations": ("seed", "step", "mean_return"),
}
# mypy infers a type parameter as invariant when it annotates an attrs field.
Player = TypeVar("Player", bound=AnyPlayer, covariant=True)


class Score(NamedTuple):
    """The greedy policy's mean total reward in an episode, after this many steps of training."""

    step: int
    mean_return: float


@attrs.frozen(repr=False)
class Result(Generic[Player]):  # noqa: UP046
    """What happened in one run, and the agent after it."""

    agent: Player
    """The agent after the last step."""
    rewards: tuple[float, ...]
    """The reward of each step."""
    episode_lengths: tuple[int, ...]
    """The steps of each episode that ended. One still under way is left out."""
    truncated: tuple[bool, ...]
    """Whether each of those episodes was cut short."""
    updates: int
    """The Q backups made in this run, real and planned. A search makes none, and an outside agent does not say."""
    evaluations: tuple[Score, ...]
    seed: int
    metrics: Mapping[str, tuple[float, ...]] = frozendict()
    """For each metric of the `Evaluation`, its value at each of `evaluations`."""

    __setstate__ = restore_with_defaults

    @property
    def episode_returns(self) -> tuple[float, ...]:
        """The undiscounted total reward of each episode that ended."""
        spans = pairwise(accumulate(self.episode_lengths, initial=0))
        return tuple(math.fsum(self.rewards[start:end]) for start, end in spans)

    def to_records(self, kind: RecordKind) -> list[dict[str, float]]:
        """Return a dict for each step, episode or evaluation, as `pandas.DataFrame` takes them.

        Args:
            kind: "steps", "episodes" or "evaluations". An evaluation has a key for each metric.

        Raises:
            InputError: `kind` is unknown.
        """
        if kind not in RECORD_KEYS:
            raise InputError(f"kind must be one of {', '.join(RECORD_KEYS)}, not {kind!r}")
        keys = (*RECORD_KEYS[kind], *(self.metrics if kind == "evaluations" else ()))
        return [dict(zip(keys, row, strict=True)) for row in self.iterate_rows(kind)]

    def iterate_rows(self, kind: RecordKind) -> Iterator[tuple[float, ...]]:
        """Yield the values of `to_records` as tuples. Steps and episodes count from 1."""
        seed, lengths = repeat(self.seed), self.episode_lengths
        if kind == "steps":
            spans = [*lengths, len(self.rewards) - sum(lengths)]
            return zip(seed, count(1), np.repeat(np.arange(1, len(spans) + 1), spans).tolist(), self.rewards)
        if kind == "episodes":
            return zip(seed, count(1), lengths, self.episode_returns, self.truncated)
        return (
            (self.seed, *score, *values)
            for score, *values in zip(self.evaluations, *self.metrics.values(), strict=True)
        )

    def __repr__(self) -> str:
        updates = f", {self.updates} updates" if isinstance(self.agent, Agent) else ""
        return (
            f"<Result of seed {self.seed}: {len(self.rewards)} steps, {len(self.episode_lengths)} episodes, "
            f"total reward {sum(self.rewards):g}{updates}>"
        )


class UnfinishedError(LimitError):
    """An episode reached `step_limit` without ending. `result` holds the run so far."""

    def __init__(self, message: str, result: Result[AnyPlayer]) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[object, ...]:  # So that it can leave a worker process.
        return UnfinishedError, (str(self), self.result)
