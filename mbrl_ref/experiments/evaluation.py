"""Scoring the greedy policy, apart from training."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, SupportsFloat, SupportsIndex, cast

import attrs

from mbrl_ref.envs.optional import is_gymnasium
from mbrl_ref.envs.world import World
from mbrl_ref.errors import InputError
from mbrl_ref.experiments.actors import FixedPolicy, Greedy, Searching
from mbrl_ref.experiments.environments import Task, TimeLimit, exported_world, is_ours, opened, require_shape
from mbrl_ref.experiments.loop import Actor, Interaction
from mbrl_ref.experiments.result import RECORD_KEYS, Score
from mbrl_ref.tables.chance import Seeded
from mbrl_ref.tables.checks import require_integer
from mbrl_ref.tables.copying import copy_if_mutable
from mbrl_ref.tables.q_table import QTable
from mbrl_ref.tables.value import restore_with_defaults
lazy from mbrl_ref.envs.exported import WorldEnv

EVALUATION_STREAM = 2
MIN_DEFAULT_EPISODE_STEPS = 100
ADVICE = "pass a second environment as evaluation_env"


def _every(value: SupportsIndex) -> int:
    return require_integer("an evaluation's every", value, 1)


def _episodes(value: SupportsIndex) -> int:
    return require_integer("an evaluation's episodes", value, 1)


def _max_episode_steps(value: SupportsIndex) -> int:
    return require_integer("an evaluation's max_episode_steps", value, 1)


def _convert_metrics(
    metrics: Mapping[str, Callable[[Any], SupportsFloat]],
) -> Mapping[str, Callable[[Any], SupportsFloat]]:
    for name, metric in dict(metrics).items():
        if name in RECORD_KEYS["evaluations"] or not isinstance(name, str):
            raise InputError(
                f"a metric needs a name other than {', '.join(RECORD_KEYS['evaluations'])}, not {name!r}"
            )
        if not callable(metric):
            raise InputError(f"the metric {name} must be a function of the agent, not {metric!r}")
    return frozendict(metrics)


@attrs.frozen
class Evaluation:
    """Score the greedy policy before the first step, and after each `every` steps."""

    every: int = attrs.field(converter=_every)
    episodes: int = attrs.field(default=30, converter=_episodes, kw_only=True)
    max_episode_steps: int | None = attrs.field(
        default=None, converter=attrs.converters.optional(_max_episode_steps), kw_only=True
    )
    """Where an episode is truncated, since a greedy policy may cycle. By default, the number of states or 100."""
    metrics: Mapping[str, Callable[[Any], SupportsFloat]] = attrs.field(
        default=frozendict(), converter=_convert_metrics, kw_only=True
    )
    """Named functions of the agent, which are computed at each evaluation."""

    __setstate__ = restore_with_defaults


class Evaluator:
    """One run's evaluations, with an environment and a random stream of their own."""

    def __init__(self, plan: Evaluation, task: Task, separate: Task | None, seed: int) -> None:
        if not isinstance(plan, Evaluation):
            raise InputError(f"evaluation must be an Evaluation(every=...), not {plan!r}")
        # A copy of an unknown class may still share its simulator with the original.
        if separate is None and not is_ours(task) and not is_gymnasium(task):
            raise InputError(f"evaluation must not use the training environment: {ADVICE}")
        if separate is not None and not is_ours(separate) and _core(separate) is _core(task):
            raise InputError(f"evaluation_env is the training environment itself: {ADVICE}")
        self._plan, self._task, self._separate = plan, task, separate
        self._chance = Seeded(seed, EVALUATION_STREAM)

    def score(self, actor: Actor, training: Interaction) -> Score:
        plan, made = self._plan, len(training.rewards)
        task = self._task_after(made)
        environment = opened(task, self._chance)
        require_shape("evaluation environment", environment, training.environment)
        max_steps = plan.max_episode_steps or max(MIN_DEFAULT_EPISODE_STEPS, environment.n_states)
        trial = Interaction(TimeLimit(environment, max_steps), self._chance, self._chance)
        q = getattr(actor, "q", None)
        policy = (
            FixedPolicy(actor if isinstance(actor, Searching) else copy_if_mutable(actor))
            if q is None
            else Greedy(QTable(q), getattr(actor, "ties", "random"))
        )
        trial.proceed(policy, plan.episodes * max_steps, plan.episodes)
        return Score(made, math.fsum(trial.rewards) / plan.episodes)

    def _task_after(self, steps: int) -> Task:
        """A changing world is held in the phase that training has reached."""
        task = self._task if self._separate is None else self._separate
        if is_ours(task):
            return task.held_at(steps) if isinstance(task, World) else task
        world = exported_world(task)
        if self._separate is not None and (world is None or not world.changes):
            return task
        try:
            twin = copy.deepcopy(task)
        except (TypeError, copy.Error) as error:
            raise InputError(
                f"the environment cannot be copied for evaluation ({error}): {ADVICE}"
            ) from error
        if world is not None:
            cast("WorldEnv[World]", _core(twin)).world = world.held_at(steps)
        return twin


def _core(task: Task) -> object:
    return getattr(task, "unwrapped", task)
