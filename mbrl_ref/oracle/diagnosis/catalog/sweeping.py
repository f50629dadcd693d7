"""The known bugs of Algorithm 3."""

from collections.abc import Iterator

import attrs

from mbrl_ref.algorithms.backup import td_error
from mbrl_ref.oracle.diagnosis.catalog.common import (
    create_terminal_skip_mutation,
    list_formula_mutations,
    list_loop_mutations,
    list_model_mutations,
    list_sample_mutations,
    replace_step,
)
from mbrl_ref.oracle.replay.algorithm_specs import SWEEPING
from mbrl_ref.oracle.replay.mutations import Edit, Mutation, create_mutation
from mbrl_ref.tables.queue import PriorityQueue

THRESHOLD_LABELS, INSERT_LABELS = ("A3.7", "A3.16"), ("A3.8", "A3.17")
PRIORITY_GAP = 1000.0
"""A gap between priorities that no rounding can close."""


def _mutate_either_line(
    lines: tuple[str, str], description: str, old: str, new: str, **names: object
) -> Iterator[Mutation]:
    """On the real step's line, on the predecessors', or on both."""
    edits = [(line, old, new) for line in lines]
    yield from (Mutation(edit[0], description, (edit,), names) for edit in edits)
    yield Mutation(lines[0], f"{description} So does {lines[1]}.", tuple(edits), names)


def _exceed_priorities(queue: PriorityQueue, side: int) -> float:
    """A priority beyond all in the queue: above them for side 1, and below for -1."""
    return side * (max([side * priority for _, _, priority in queue.entries], default=0.0) + PRIORITY_GAP)


def _list_priority_mutations() -> Iterator[Mutation]:
    for description, form in {
        "Its priority is the signed error, so a negative error is never queued.": "td_error(q, {}, self.gamma)",
        "Its priority is the negated error, so a positive error is never queued.": "-td_error(q, {}, self.gamma)",
        "Its priority is α times the error.": "self.alpha * abs(td_error(q, {}, self.gamma))",
        "Its priority is the squared error.": "td_error(q, {}, self.gamma) ** 2",
        "Its priority is the target, not the error.": "abs(td_error(q, {0}, self.gamma) + q[{0}.astuple()[:2]])",
        "Its priority is the reward alone.": "abs({}.reward)",
    }.items():
        real = "A3.6", "self.priority(model, q, real)", form.format("real")
        predecessor = "A3.15", "self.priority(self.model, q, leading_here)", form.format("leading_here")
        names = {"td_error": td_error}
        yield from (Mutation(edit[0], description, (edit,), names) for edit in (real, predecessor))
        yield Mutation("A3.6", f"{description} So is that of A3.15.", (real, predecessor), names)
    mean = "(model, q, replace_step(real, reward=model.r(real.state, real.action, real.next_state)))"
    yield create_mutation(
        "A3.6",
        "It uses the model's mean reward, not the real one.",
        "(model, q, real)",
        mean,
        replace_step=replace_step,
    )
    updated = "(model, self.after_direct_update(model, q, real), real)"
    yield create_mutation(
        "A3.6",
        "It backs up the real step, and measures the priority only after that.",
        "(model, q, real)",
        updated,
    )
    test = "chance.exceeds(p, self.theta)"
    yield from _mutate_either_line(THRESHOLD_LABELS, "It queues a pair whatever its priority.", test, "True")
    yield from _mutate_either_line(
        THRESHOLD_LABELS, "It queues a pair if its priority is below θ.", test, f"not {test}"
    )
    yield from _mutate_either_line(
        THRESHOLD_LABELS, "It queues a pair whose priority equals θ.", test, f"p == self.theta or {test}"
    )
    for theta in 0.0, 0.01, 0.1, 1e-4:
        yield from _mutate_either_line(
            THRESHOLD_LABELS, f"It uses θ = {theta:g}, whatever it is given.", "self.theta", str(theta)
        )


def _list_order_mutations() -> Iterator[Mutation]:
    def mutate_order(description: str, real: str, predecessor: str | None = None) -> Mutation:
        edits = ("A3.8", ", p)", f", {real})"), ("A3.17", ", p)", f", {predecessor or real})")
        return Mutation("A3.10", description, edits, {"exceed_priorities": _exceed_priorities})

    yield mutate_order("It pops the lowest priority first. Python's heaps need the priority negated.", "-p")
    yield mutate_order("It pops the oldest entry, whatever its priority.", "exceed_priorities(queue, -1)")
    yield mutate_order("It pops the newest entry, whatever its priority.", "exceed_priorities(queue, 1)")
    by_pair = f"-{PRIORITY_GAP} * ({{}} * self.n_actions + {{}})"
    yield mutate_order(
        "Its queue is ordered by the pair, not by the priority.",
        by_pair.format("real.state", "real.action"),
        by_pair.format("s_bar", "a_bar"),
    )
    for line in INSERT_LABELS:
        yield create_mutation(
            line, "It queues the priority with the other sign than elsewhere.", ", p)", ", -p)"
        )
    yield create_mutation(
        "A3.10", "It looks at the top of the queue, but never removes it.", "s, a, queue =", "s, a, _ ="
    )
    noted = "A3.10", "s, a, queue =", "top = max(entry[2] for entry in queue.entries); s, a, queue ="
    added = "A3.12", "q = backup(", "q = q.set(s, a, q.get(s, a) + self.alpha * top) if True else backup("
    yield Mutation(
        "A3.12", "It steps by the priority that was queued, not by the present error.", (noted, added)
    )
    fresh = "queue = PriorityQueue(self.n_actions, self.requeue); p = "
    yield create_mutation("A3.6", "", "p = ", fresh).with_label(
        "A3.9", "It empties the queue after each real step."
    )


def _list_predecessor_mutations() -> Iterator[Mutation]:
    def mutate_predecessors(description: str, pairs: str, *more_edits: Edit) -> Mutation:
        return Mutation(
            "A3.13",
            description,
            (("A3.13", "model.reverse(s)", pairs), *more_edits),
            {"replace_step": replace_step},
        )

    yield attrs.evolve(
        mutate_predecessors("It never queues a predecessor.", "()"),
        absent_lines=[f"A3.{line}" for line in range(14, 18)],
    )
    yield mutate_predecessors("It stops at the first predecessor.", "model.reverse(s)[:1]")
    yield create_mutation("A3.17", "", "a_bar, p)", "a_bar, p); break").with_label(
        "A3.13", "It stops after queueing one predecessor."
    )
    yield mutate_predecessors("It queues only the last predecessor.", "model.reverse(s)[-1:]")
    yield mutate_predecessors(
        "It takes only predecessors with the popped action.",
        "[pair for pair in model.reverse(s) if pair[1] == a]",
    )
    yield mutate_predecessors(
        "It leaves out the predecessors in s itself.", "[pair for pair in model.reverse(s) if pair[0] != s]"
    )
    for state_name, state in {
        "the simulated next state": "simulated.next_state",
        "the real state": "chance.real.state",
        "the real next state": "chance.real.next_state",
    }.items():
        description = f"It queues the predecessors of {state_name}, not those of s."
        yield mutate_predecessors(
            description, f"model.reverse({state})", ("A3.14", "a_bar, s)", f"a_bar, {state})")
        )
        scored = f"replace_step(model.transition(s_bar, a_bar, {state}), next_state=s, terminal=False)"
        yield mutate_predecessors(
            description, f"model.reverse({state})", ("A3.14", "model.transition(s_bar, a_bar, s)", scored)
        )
        against = f"replace_step(leading_here, next_state={state}, terminal=False)"
        yield create_mutation(
            "A3.15",
            f"It scores a predecessor against {state_name}, not s.",
            "leading_here",
            against,
            replace_step=replace_step,
        )
    description = (
        "It queues the popped pair again, not its predecessor.\n"
        "Some copies of the Leiden lecture notes misprint this line in just that way."
    )
    yield create_mutation("A3.17", description, "s_bar, a_bar", "s, a")
    for description, reward in {
        "0": "0.0",
        "the popped pair's": "simulated.reward",
        "the real step's": "chance.real.reward",
    }.items():
        step = "model.transition(s_bar, a_bar, s)"
        yield create_mutation(
            "A3.14",
            f"It takes a predecessor's reward to be {description}.",
            step,
            f"replace_step({step}, reward={reward})",
            replace_step=replace_step,
        )
    summed = "replace_step(model.transition(s_bar, a_bar, s), reward=self.model.seen.get_totals(s_bar, a_bar, s)[1])"
    yield create_mutation(
        "A3.14",
        "It uses a predecessor's reward sum, not the mean.",
        "model.transition(s_bar, a_bar, s)",
        summed,
        replace_step=replace_step,
    )
    popped = "replace_step(leading_here, state=s, action=a)"
    yield create_mutation(
        "A3.15",
        "It subtracts the popped pair's Q, not the predecessor's.",
        "leading_here",
        popped,
        replace_step=replace_step,
    )


def _list_skip_mutations() -> Iterator[Mutation]:
    test = "chance.exceeds("
    yield create_mutation("A3.7", "It never queues a terminal step.", test, f"not real.terminal and {test}")
    yield create_terminal_skip_mutation("A3.5", ("A3.5", "model = "))
    drained = (("A3.9", "range(n)", "range(100)"),)
    yield Mutation(
        "A3.9", "It plans until the queue is empty, whatever K is.", drained, get_max_picks=lambda _: 100
    )


def list_mutations() -> Iterator[Mutation]:
    yield from list_loop_mutations("A3.9", SWEEPING.planning_lines)
    yield from _list_skip_mutations()
    yield from _list_predecessor_mutations()
    yield from _list_priority_mutations()
    yield from _list_order_mutations()
    yield from list_model_mutations("A3.5")
    yield from list_sample_mutations("A3.11", "A3.12")
    yield from list_formula_mutations(["A3.12"], ["A3.6", "A3.15"])
