"""`run`: sets the loop up, and pauses it for evaluation, progress and limits."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from itertools import pairwise
from os import PathLike
from typing import SupportsIndex, TypeIs, cast

import attrs

from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.algorithms.mcts import MCTS
from mbrl_ref.envs.optional import require_gymnasium
from mbrl_ref.envs.world import World
from mbrl_ref.errors import InputError
from mbrl_ref.experiments.actors import Searching, fitted
from mbrl_ref.experiments.environments import Task, TimeLimit, known_model, opened, require_shape
from mbrl_ref.experiments.evaluation import Evaluation, Evaluator
from mbrl_ref.experiments.loop import Actor, Interaction
from mbrl_ref.experiments.outside import OutsideAgent, OwnLoop, Started, UsersAgent
from mbrl_ref.experiments.result import AnyPlayer, Result, Score, UnfinishedError
from mbrl_ref.formats.protocol import STEP
from mbrl_ref.mdp import Environment, SampleModel
from mbrl_ref.signatures import get_optional_signature
from mbrl_ref.tables.chance import Seeded
from mbrl_ref.tables.checks import MAX_COUNT, require_integer
from mbrl_ref.tables.copying import copy_if_mutable, replace_unchecked, to_persistent, to_transient
from mbrl_ref.tables.q_table import QTable
from mbrl_ref.tables.simulator import get_simulator
lazy from mbrl_ref.experiments.own_loop import Lent
lazy from mbrl_ref.experiments.user_agents import runnable

STEP_LIMIT = 1_000_000
AGENT_STREAM, ENVIRONMENT_STREAM = 0, 1
WORK_BETWEEN_REPORTS = 200_000  # In backups, or in simulated steps of a search.


def run[Runner: AnyPlayer = OutsideAgent](
    agent: Runner | UsersAgent,
    env: Task,
    *,
    steps: SupportsIndex | None = None,
    episodes: SupportsIndex | None = None,
    seed: SupportsIndex = 0,
    max_episode_steps: SupportsIndex | None = None,
    step_limit: SupportsIndex = STEP_LIMIT,
    evaluation: Evaluation | None = None,
    evaluation_env: Task | None = None,
    model: SampleModel | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Result[Runner]:
    """Let `agent` act and learn for `steps` steps or `episodes` episodes, whichever comes first.

    The agent draws from `Seeded(seed)`, and the environment from `Seeded(seed, stream=1)`.

    agent: one of ours, any object with `act(state, chance)` and a `learn(transition, chance)` that returns the next
        actor, or whatever `check` takes. `oracle.runnable` gives that other settings than the usual.
    max_episode_steps: cuts each episode short there. A truncated step still bootstraps.
    step_limit: without `steps`, an episode that gets this long raises `UnfinishedError`.
    evaluation: when to score the greedy policy, on a copy of `env` or on `evaluation_env`.
    model: what an `MCTS` searches; by default the true model of an MDP or a built-in world.
    progress: called now and then with the steps made and the episodes ended.
    """
    if steps is None and episodes is None:
        raise InputError("say how long to run: give steps, episodes or both")
    if evaluation is None and evaluation_env is not None:
        raise InputError("evaluation_env needs evaluation=Evaluation(every=...)")
    last_step = MAX_COUNT if steps is None else require_integer("steps", steps, 0)
    last_episode = None if episodes is None else require_integer("episodes", episodes, 0)
    limit = require_integer("step_limit", step_limit, 1)
    chance, nature = Seeded(seed, AGENT_STREAM), Seeded(seed, ENVIRONMENT_STREAM)
    environment = opened(env, nature)
    limited = environment if max_episode_steps is None else TimeLimit(environment, max_episode_steps)
    past, player = Interaction(limited, chance, nature), _as_player(agent)
    if model is not None and not isinstance(player, MCTS):
        raise InputError("model is what an MCTS searches; an agent learns its own")
    with ExitStack() as stack:
        if isinstance(player, OutsideAgent):
            start = player.start(environment.n_states, environment.n_actions, int(seed))
            learner, hyperparameters = stack.enter_context(start)
            player = attrs.evolve(player, hyperparameters=frozendict(hyperparameters))
            if callable(learner):
                if evaluation is not None:
                    raise InputError(
                        "this agent owns its loop and shows Q only at the end, so it cannot be evaluated"
                    )
                lengths = {"steps": None if steps is None else last_step, "episodes": last_episode}
                q = _trained_itself(learner, past, lengths, limit if steps is None else MAX_COUNT, int(seed))
                return _result(cast(Runner, attrs.evolve(player, q=q)), past, 0, (), int(seed))
            actor: Actor = Started(player, learner)
        else:
            actor = _create_actor(player, env, environment, model)
        evaluator = None if evaluation is None else Evaluator(evaluation, env, evaluation_env, int(seed))
        initial_backups, scores = _backups(actor), list[Score]()
        metrics: dict[str, tuple[float, ...]] = {}
        while True:
            step_count, episode_count = len(past.rewards), len(past.ends)
            pauses = [last_step]
            if evaluation is not None and evaluator is not None:
                if step_count % evaluation.every == 0:
                    scores.append(evaluator.score(actor, past))
                    for name, metric in evaluation.metrics.items():
                        metrics[name] = (*metrics.get(name, ()), float(metric(_player(actor))))
                pauses.append(step_count - step_count % evaluation.every + evaluation.every)
            if progress is not None:
                progress(step_count, episode_count)
                pauses.append(step_count + max(1, WORK_BETWEEN_REPORTS // _work(actor)))
            if steps is None:
                pauses.append((past.ends[-1] if episode_count else 0) + limit)
            if step_count == min(pauses) or episode_count == last_episode:
                break
            actor = advance(actor, past, min(pauses) - step_count, last_episode)
        result = _result(
            cast(Runner, _player(actor)), past, _backups(actor) - initial_backups, scores, int(seed)
        )
    result = attrs.evolve(result, metrics=frozendict(metrics))
    if steps is None and episode_count != last_episode:
        raise UnfinishedError(
            f"episode {episode_count + 1} of seed {seed} has not ended after {limit:,} steps, the step limit. Raise "
            "step_limit, cut episodes short with max_episode_steps, or run for a number of steps",
            result,
        )
    return result


def advance[A: Actor](actor: A, past: Interaction, steps: int, episodes: int | None) -> A:
    """Return the result of `past.proceed`, with the tables of the library's own agents updated in place."""
    return to_persistent(past.proceed(to_transient(actor), steps, episodes))


def _result[Runner: AnyPlayer = OutsideAgent](
    agent: Runner, past: Interaction, updates: int, scores: Sequence[Score], seed: int
) -> Result[Runner]:
    lengths = tuple(end - start for start, end in pairwise([0, *past.ends]))
    return Result(agent, tuple(past.rewards), lengths, tuple(past.truncated), updates, tuple(scores), seed)


def _is_actor(agent: object) -> TypeIs[Actor]:
    """An adapter has methods of the same names, whose `learn` takes the five parts of a step."""
    if isinstance(agent, type) or not isinstance(agent, Actor):
        return False
    signature = get_optional_signature(agent.learn)
    return signature is None or len(signature.parameters) < len(STEP) - 1


def _as_player(agent: AnyPlayer | UsersAgent) -> AnyPlayer:
    if isinstance(agent, Agent | MCTS | OutsideAgent) or _is_actor(agent):
        return agent
    if not callable(agent) and not isinstance(agent, str | PathLike):
        raise InputError(
            "run needs an agent such as DynaQ, an MCTS, an object with act(state, chance) and learn(transition, "
            f"chance), or a class of your own that is not yet built, not {agent!r}"
        )
    return runnable(agent)


def _trained_itself(
    train: OwnLoop, past: Interaction, lengths: Mapping[str, int | None], step_limit: int, seed: int
) -> QTable:
    require_gymnasium("Running an agent that owns its loop")
    given = {name: count for name, count in lengths.items() if count is not None}
    return QTable(train(env=Lent(past, step_limit, seed), **given))


def _create_actor(
    agent: Actor | MCTS, task: Task, environment: Environment, model: SampleModel | None
) -> Actor:
    if isinstance(agent, Agent):
        require_shape("agent", agent, environment)
        # A user's model may update in place, and the caller's agent must stay unchanged.
        agent = replace_unchecked(agent, {"model": copy_if_mutable(agent.model)})
        return fitted(agent, known_model(task))
    if not isinstance(agent, MCTS):
        return copy_if_mutable(agent)
    if model is not None:
        get_simulator(model)  # Refuses an environment.
        require_shape("model", model, environment)
        return Searching(agent, model)
    if not isinstance(environment, World):
        raise InputError(
            "MCTS needs a model to search, and an environment cannot be queried at will: "
            "give one, such as model=MDP.from_gymnasium(env)"
        )
    return Searching(agent, environment)


def _player(actor: Actor) -> AnyPlayer:
    if isinstance(actor, Started):
        return attrs.evolve(actor.agent, q=actor.q, instance=actor.learner.agent)
    return actor.search if isinstance(actor, Searching) else actor


def _work(actor: Actor) -> int:
    if isinstance(actor, Searching):
        return actor.search.simulations * actor.search.horizon
    return (
        int(getattr(actor, "planning_updates", 100)) + 10
    )  # A real step costs about as much as ten backups.


def _backups(actor: Actor) -> int:
    return actor.q.backups if isinstance(actor, Agent) else 0
