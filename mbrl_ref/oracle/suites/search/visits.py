"""Judges the root's visit counts: their total, the action that they back, and how much they explore."""

import math
from collections.abc import Sequence

import attrs

from mbrl_ref.oracle.errors import ExcludedCheck
from mbrl_ref.oracle.reporting.findings import Finding
from mbrl_ref.oracle.reporting.formatting import format_number
from mbrl_ref.oracle.statistics.e_process import EProcess
from mbrl_ref.oracle.suites.search import problems
from mbrl_ref.oracle.suites.search.session import SearchSession, SearchTask, compute_mean_tolerance

ARMS = (-1.0, 0.0, -1.0)
BEST = 1
WORSE = (0, 2)
SETTINGS = {"uct": ((1.0, 2000), (4.0, 2000), (4.0, 200)), "epsilon-greedy": ((0.15, 3000), (0.6, 3000))}
WEIGHTS = (0.45, 3.2)
"""Texts differ in the constant before c√(ln N / n): 1, √2 and 2√2 are all in use."""
VISIT_SLACK = 2
FIRST_VISITS = 8
"""So many visits may go by before ε-greedy with untried actions first has met the best one."""


def check_simulation_count(session: SearchSession) -> Finding | None:
    """Searches count in many ways, but more simulations always make more visits."""
    if "simulations" in session.capabilities.unsupported:
        raise ExcludedCheck("the search has no simulations parameter")
    tasks = [
        SearchTask(problems.create_path([0] * 11 + [1]), count, 12, session.fixed_gamma or 1.0)
        for count in (10, 160)
    ]
    few, many = (sum(_search_visits(session, task)) for task in tasks)
    if many > few:
        return None
    message = (
        f"The root has {format_number(few)} visits after 10 simulations, and {format_number(many)} after 160."
    )
    return session.create_finding("MC.0", tasks[1], message)


def find_dominated_action(session: SearchSession) -> Finding | None:
    """The first answer so far whose action has both a lower mean and fewer visits than another."""
    for task, result in session.searches:
        action, values, visits = result.action, result.values or {}, result.visits
        for other in values if visits is not None and action in values else ():
            assert visits is not None
            if visits[other] > visits[action] and values[other] > values[action] + compute_mean_tolerance(
                values.values()
            ):
                recommended, dominating = (
                    f"value {format_number(values[index])}, {format_number(visits[index])} visits"
                    for index in (action, other)
                )
                message = (
                    f"It recommends action {action} ({recommended}), which action "
                    f"{other} beats both ways ({dominating})."
                )
                return session.create_finding("MC.5", task, message)
    return None


def check_exploration(session: SearchSession) -> Finding | None:
    policy = session.options.tree_policy
    assert policy is not None
    # The arms take three steps, since an action that is known to end the episode may get no bonus.
    arms = problems.create_delayed_bandit(
        ARMS, late=not {"end-rewards", "win-loss"}.isdisjoint(session.options.scope)
    )
    gamma = session.fixed_gamma or 1.0
    if session.capabilities.has_fixed_exploration or policy not in SETTINGS:
        return _check_by_scaling(session, SearchTask(arms, 400, 3, gamma))
    tasks = [SearchTask(arms, count, 3, gamma, weight) for weight, count in SETTINGS[policy]]
    counts = [[round(count) for count in _search_visits(session, task)] for task in tasks]
    # Where a batch of rollouts from one leaf counts as many visits, all counts move in such steps.
    batch = math.gcd(*(visits[action] for visits in counts for action in WORSE)) or 1
    low, high = (sum(visits) - visits[BEST] for visits in counts[:2])
    if all(max(visits) == visits[BEST] for visits in counts) and 0.7 < (high + 1) / (low + 1) < 1.4:
        session.record_fixed_exploration()
        return _check_by_scaling(session, SearchTask(arms, 400, 3, gamma))
    if policy == "uct":
        ended = _search_visits(session, SearchTask(problems.create_bandit(ARMS), 200, 3, gamma, 4.0))
        session.filter_reading(
            "bonus_for_endings", {"True": min(ended) > 2 * batch, "False": min(ended) <= 2 * batch}
        )
    return (_check_uct if policy == "uct" else _check_epsilon_greedy)(session, tasks, counts, batch)


def _check_by_scaling(session: SearchSession, task: SearchTask) -> Finding | None:
    """Whatever its constant, tiny rewards must make it explore, and huge ones make it exploit."""
    tiny, huge = (attrs.evolve(task, problem=task.problem.scale_rewards(scale)) for scale in (1e-4, 1e4))
    exploring, exploiting = _search_visits(session, tiny), _search_visits(session, huge)
    # ε-greedy with a small ε of its own explores seldom at any scale, and PUCT may never try an action.
    if session.options.tree_policy == "epsilon-greedy":
        exploring = _search_visits(session, attrs.evolve(tiny, simulations=10_000))
    if min(exploring) <= 1 and sorted(exploring)[1] <= 1:
        message = f"The visits are {list(map(round, exploring))}. With rewards so small, any bonus makes it explore."
        return session.create_finding("MC.1a", tiny, message)
    if max(exploiting) > exploiting[BEST] or sum(exploiting) > 2.5 * exploiting[BEST] > 0:
        message = (
            f"The visits are {list(map(round, exploiting))}. With such rewards, most go to action {BEST}."
        )
        return session.create_finding("MC.1a", huge, message)
    return None


def _check_uct(
    session: SearchSession, tasks: Sequence[SearchTask], counts: Sequence[list[int]], batch: int
) -> Finding | None:
    """UCT keeps all scores level, so each count tells the weight in use. One weight must explain them all."""
    lowest, highest = WEIGHTS
    for task, visits in zip(tasks, counts, strict=True):
        assert task.exploration is not None
        for action in WORSE:
            lower, upper = (
                _compute_equalizing_weight(visits[action] + slack, visits[BEST] - slack, sum(visits))
                / task.exploration
                for slack in (-VISIT_SLACK * batch, VISIT_SLACK * batch)
            )
            if lower > highest * 1.1 or upper < lowest / 1.1:
                message = (
                    f"The visits are {visits}. UCT takes the highest mean + c * sqrt(ln N / n), and so visits\n"
                    f"action {action} until its bonus is about {format_number(ARMS[BEST] - ARMS[action])} "
                    f"above that of action {BEST}.\n"
                    "No usual constant before c gives these visits"
                )
                others = (
                    "."
                    if (lowest, highest) == WEIGHTS
                    else f"\ntogether with those of its other searches, {list(counts)}."
                )
                return session.create_finding("MC.1a", task, message + others)
            lowest, highest = max(lowest, lower), min(highest, upper)
    return None


def _compute_equalizing_weight(worse: int, best: int, total: int) -> float:
    """The c at which a worse arm's bonus makes up for its lower mean."""
    if worse < 1 or worse >= best:
        return 0.0 if worse < 1 else math.inf
    return (ARMS[BEST] - ARMS[0]) / (
        math.sqrt(math.log(total)) * (1 / math.sqrt(worse) - 1 / math.sqrt(best))
    )


def _check_epsilon_greedy(
    session: SearchSession, tasks: Sequence[SearchTask], counts: Sequence[list[int]], batch: int
) -> Finding | None:
    for task, visits in zip(tasks, counts, strict=True):
        assert task.exploration is not None
        total, budget = sum(visits), session.budget.allocate() / 2
        # Exploring is among all actions, or among all but the greedy one.
        lower, upper = task.exploration / len(ARMS), task.exploration / len(WORSE)
        # Otherwise only exploring may find the best action. The other half of the budget bounds that wait.
        untried_first = "True" in session.readings.get("untried_first", ())
        wait = FIRST_VISITS if untried_first else math.ceil(math.log(budget) / math.log1p(-lower))
        process: EProcess[tuple[int, bool]] = EProcess(one_sided=True)
        for action in WORSE:
            for taken, p, hits in ((True, lower, visits[action]), (False, 1 - upper, total - visits[action])):
                misses = max((total - hits) // batch - (FIRST_VISITS if taken else wait), 0)
                process.add_trial((action, taken), p, True, hits // batch)
                process.add_trial((action, taken), p, False, misses)
        if process.find_rejection(budget) is not None:
            message = (
                f"The visits are {visits}. ε-greedy gives each worse action about "
                f"{total * lower:.0f} = {total} * {format_number(task.exploration)} / {len(ARMS)},\n"
                f"or {total * upper:.0f} if exploring never takes the greedy action."
            )
            return attrs.evolve(session.create_finding("MC.1a", task, message), statistical=True)
    return None


def _search_visits(session: SearchSession, task: SearchTask) -> list[float]:
    visits = session.run_search(task).visits
    if visits is None:
        raise ExcludedCheck("the search reports no visits")
    return visits
