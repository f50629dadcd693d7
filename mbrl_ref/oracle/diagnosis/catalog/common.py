"""The known bugs that several algorithms share: in the backup, the model, the K loop and the simulated step."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any

import attrs

from mbrl_ref.algorithms.backup import target
from mbrl_ref.formats.protocol import STEP
from mbrl_ref.oracle.replay.algorithm_specs import AlgorithmSpec
from mbrl_ref.oracle.replay.mutations import Edit, Mutation, create_mutation
from mbrl_ref.tables.q_table import QTable
from mbrl_ref.tables.transition import Transition

Target = Callable[[QTable, Transition, float], float]


@attrs.frozen
class Formula:
    """A wrong backup. `update` takes Q(s, a), the reward, the discounted future, α and γ."""

    description: str
    target: Target = target
    update: Callable[[float, float, float, float, float], float] = lambda q, r, f, a, _: q + a * (r + f - q)
    reads_terminal_rows: bool = False

    def backup(self, q: QTable, step: Transition, alpha: float, gamma: float, bonus: float = 0.0) -> QTable:
        future, old = self.target(q, step, gamma) - step.reward, q.get(step.state, step.action)
        return q.set(step.state, step.action, self.update(old, step.reward + bonus, future, alpha, gamma))

    def priority(self, agent: Any, _model: object, q: QTable, step: Transition) -> float:
        return abs(self.target(q, step, agent.gamma) - q.get(step.state, step.action))


def _replace_future(
    description: str, value: Callable[[QTable, Transition], float], *, respects_terminal: bool = True
) -> Formula:
    return Formula(
        description,
        lambda q, t, gamma: t.reward + (0.0 if t.terminal and respects_terminal else gamma * value(q, t)),
    )


def _replace_future_both_ways(
    description: str, value: Callable[[QTable, Transition], float]
) -> list[Formula]:
    """Most agents ignore `terminal`, which shows once the future is read from a wrong entry."""
    return [_replace_future(description, value), _replace_future(description, value, respects_terminal=False)]


TARGET_FORMULAS = [
    Formula("It leaves out γ.", lambda q, t, _: target(q, t, 1.0)),
    Formula("It leaves out the next state's value.", lambda q, t, _: t.reward),
    Formula("It leaves out the reward.", lambda q, t, gamma: target(q, t, gamma) - t.reward),
    Formula("It discounts the reward too.", lambda q, t, gamma: gamma * target(q, t, 1.0)),
    Formula("It subtracts the next state's value.", lambda q, t, gamma: target(q, t, -gamma)),
    Formula("It discounts twice.", lambda q, t, gamma: target(q, t, gamma**2)),
    Formula("It discounts by 1 − γ.", lambda q, t, gamma: target(q, t, 1 - gamma)),
    Formula(
        "It drops the reward of a terminal step.",
        lambda q, t, gamma: 0.0 if t.terminal else target(q, t, gamma),
    ),
    *_replace_future_both_ways("It takes the max in s, not in the next state.", lambda q, t: q.max(t.state)),
    *_replace_future_both_ways(
        "It takes the max over states, not over actions.", lambda q, t: max(row[t.action] for row in q)
    ),
    *_replace_future_both_ways("It takes the max of the whole table.", lambda q, _: max(map(max, q))),
    _replace_future(
        "It uses Q(s', a) for the same action, not the max.", lambda q, t: q[t.next_state, t.action]
    ),
    _replace_future(
        "It takes the mean over the next state's actions, not the max.", lambda q, t: fmean(q[t.next_state])
    ),
    _replace_future(
        "It takes the sum over the next state's actions, not the max.", lambda q, t: sum(q[t.next_state])
    ),
    _replace_future(
        "It takes the min over the next state's actions, not the max.", lambda q, t: min(q[t.next_state])
    ),
    _replace_future(
        "It uses argmax, the best action's number, in place of its value.",
        lambda q, t: q.best(t.next_state)[0],
    ),
    _replace_future(
        "Its max over the next state's actions starts from 0.", lambda q, t: max(q.max(t.next_state), 0.0)
    ),
    _replace_future(
        "Its max over the next state leaves out the last action.",
        lambda q, t: max(q[t.next_state][:-1] or [0]),
    ),
    Formula(
        "It counts the value of a terminal state. Either use the flag, in planning too, or keep those rows at 0.",
        lambda q, t, gamma: t.reward + gamma * q.max(t.next_state),
        reads_terminal_rows=True,
    ),
]
UPDATE_FORMULAS = [
    Formula("It leaves out α, and so sets Q to the target.", update=lambda q, r, f, a, g: r + f),
    Formula("It does not subtract Q(s,a).", update=lambda q, r, f, a, g: q + a * (r + f)),
    Formula(
        "It assigns α times the error, where it should add it.", update=lambda q, r, f, a, g: a * (r + f - q)
    ),
    Formula("It sets Q to α times the target.", update=lambda q, r, f, a, g: a * (r + f)),
    Formula("It steps away from the target.", update=lambda q, r, f, a, g: q - a * (r + f - q)),
    Formula("It adds Q(s,a) to the target.", update=lambda q, r, f, a, g: q + a * (r + f + q)),
    Formula("It swaps α and 1 − α.", update=lambda q, r, f, a, g: a * q + (1 - a) * (r + f)),
    Formula("It swaps α and γ.", update=lambda q, r, f, a, g: q + g * (r + (f * a / g if g else 0) - q)),
    Formula("It steps by γ, not by α.", update=lambda q, r, f, a, g: q + g * (r + f - q)),
    Formula(
        "It discounts by α, not by γ.", update=lambda q, r, f, a, g: q + a * (r + (f * a / g if g else 0) - q)
    ),
    Formula(
        "A bracket is misplaced: γ multiplies Q(s,a) too.",
        update=lambda q, r, f, a, g: q + a * (r + f - g * q),
    ),
    Formula("A bracket is missing: α multiplies only the reward.", update=lambda q, r, f, a, g: a * r + f),
    Formula("It adds the new value to the old one.", update=lambda q, r, f, a, g: 2 * q + a * (r + f - q)),
    Formula("It multiplies by α twice.", update=lambda q, r, f, a, g: q + a * a * (r + f - q)),
    Formula("It backs up twice.", update=lambda q, r, f, a, g: q + a * (2 - a) * (r + f - q)),
    Formula(
        "It steps by the absolute error, the priority.", update=lambda q, r, f, a, g: q + a * abs(r + f - q)
    ),
    Formula("It only ever raises Q.", update=lambda q, r, f, a, g: q + a * max(r + f - q, 0)),
    Formula("Its table holds integers.", update=lambda q, r, f, a, g: float(math.trunc(q + a * (r + f - q)))),
]


def _create_formula_mutation(
    lines: Sequence[str], description: str, edits: Mapping[str, Edit], names: Mapping[str, object]
) -> Mutation:
    suffix = f" So does {' and '.join(lines[1:])}." if lines[1:] else ""
    return Mutation(lines[0], description + suffix, tuple(edits[line] for line in lines), names)


def list_formula_mutations(backups: Sequence[str], priorities: Sequence[str] = ()) -> Iterator[Mutation]:
    """Each wrong formula on each line alone, and on all the lines that could share it through one helper."""
    edits = {line: (line, "backup(", "wrong_backup(") for line in backups}
    edits |= {line: (line, "self.priority(", "wrong_priority(self, ") for line in priorities}
    for formula in (*TARGET_FORMULAS, *UPDATE_FORMULAS):
        names = {"wrong_backup": formula.backup, "wrong_priority": formula.priority}
        lines = [*backups, *(priorities if formula in TARGET_FORMULAS else ())]
        for group in dict.fromkeys(
            [*((line,) for line in lines), tuple(lines), tuple(priorities if lines[1:] else ())]
        ):
            if group and set(group) <= set(lines):
                mutation = _create_formula_mutation(group, formula.description, edits, names)
                yield attrs.evolve(mutation, reads_terminal_rows=formula.reads_terminal_rows)
    for name, symbol, values in ("alpha", "α", (0.1, 0.2, 0.5)), ("gamma", "γ", (0.9, 0.95, 0.99)):
        for value in values:
            formula = _hard_code(name, value)
            names = {"wrong_backup": formula.backup, "wrong_priority": formula.priority}
            lines = [*backups, *(priorities if name == "gamma" else ())]
            for group in dict.fromkeys([*((line,) for line in backups), tuple(lines)]):
                yield _create_formula_mutation(
                    group, f"It uses {symbol} = {value}, whatever it is given.", edits, names
                )


def _hard_code(name: str, value: float) -> Formula:
    if name == "gamma":
        return Formula("", lambda q, t, _: target(q, t, value))
    return Formula("", update=lambda q, r, f, a, g: q + value * (r + f - q))


def replace_step(step: Transition, **changes: Any) -> Transition:
    fields: dict[str, Any] = dict(zip(STEP, step.astuple(), strict=True)) | changes
    return Transition(**fields)


def _mutate_stored_step(line: str, description: str, step: str) -> Mutation:
    return create_mutation(line, description, "update(real)", f"update({step})", replace_step=replace_step)


def list_model_mutations(line: str) -> Iterator[Mutation]:
    update = "self.model.update(real)"
    for description, replacement in {
        "A terminal step never enters the model.": f"self.model if real.terminal else {update}",
        "A step with reward 0 never enters the model.": f"{update} if real.reward else self.model",
    }.items():
        yield attrs.evolve(create_mutation(line, description, update, replacement), omits_steps=True)
    first = f"self.model if real.action in self.model.actions(real.state) else {update}"
    yield create_mutation(line, "The model keeps only each pair's first outcome.", update, first)
    yield _mutate_stored_step(
        line, "The model cuts rewards to whole numbers.", "replace_step(real, reward=int(real.reward))"
    )
    yield _mutate_stored_step(line, "The model stores no rewards.", "replace_step(real, reward=0.0)")
    yield create_mutation("A1.4", "The reward sum is overwritten, not added to.", "reward_sum + ", "")
    yield create_mutation("A1.4", "It keeps the last reward, not the mean.", "reward_sum + ", "n * ")
    replacement = "(reward_sum * n / (n - 1) if n > 1 else real.reward)"
    yield create_mutation(
        "A1.4", "It keeps the first reward, not the mean.", "reward_sum + real.reward", replacement
    )
    yield create_mutation("A1.6", "It uses the sum of the rewards, not their mean.", " / n", "")
    yield create_mutation(
        "A1.6",
        "It divides the reward sum by n(s,a), not by n(s,a,s').",
        "/ n",
        "/ self.visits(state, action)",
    )
    yield create_mutation("A1.6", "It divides the reward sum by one more than the count.", "/ n", "/ (n + 1)")
    pooled = "sum(self.seen.get_totals(state, action, to)[1] for to in self.n(state, action)) /"
    yield create_mutation(
        "A1.6", "It divides the pair's whole reward sum by n(s,a,s').", "reward_sum /", pooled
    )
    yield create_mutation("A1.3", "A count is set to 1, and never grows.", "n + 1", "1")
    yield create_mutation("A1.3", "Each step is counted twice.", "n + 1", "n + 2")


def list_loop_mutations(line: str, body_lines: Collection[str]) -> Iterator[Mutation]:
    def mutate_count(description: str, count: str) -> Mutation:
        return create_mutation(line, description, "range(n)", f"range({count})")

    yield attrs.evolve(mutate_count("It never plans.", "0"), absent_lines=body_lines)
    yield mutate_count("It plans K − 1 times.", "n - 1")
    yield mutate_count("It does not plan after an episode's last step.", "0 if chance.real.terminal else n")
    yield mutate_count("It plans only after an episode's last step.", "n if chance.real.terminal else 0")
    yield mutate_count("It plans only after a step with a reward.", "n if chance.real.reward else 0")
    yield mutate_count("It plans at most once.", "min(n, 1)")
    yield attrs.evolve(mutate_count("It plans K + 1 times.", "n + 1"), get_max_picks=lambda k: k + 1)
    yield attrs.evolve(mutate_count("It plans K × K times.", "n * n"), get_max_picks=lambda k: k * k)
    for count in 1, 3, 5, 10:
        yield attrs.evolve(
            mutate_count(f"It makes {count} updates, whatever K is.", str(count)),
            get_max_picks=partial(max, count),
        )


def list_sample_mutations(line: str, backup_line: str) -> Iterator[Mutation]:
    def mutate_sample(
        label: str, description: str, changes: str, *, writes_other_pairs: bool = False
    ) -> Mutation:
        edit = line, "model.sample(s, a, chance)", f"replace_step(model.sample(s, a, chance), {changes})"
        return Mutation(label, description, (edit,), {"replace_step": replace_step}, writes_other_pairs)

    real = "chance.real"
    yield mutate_sample(backup_line, "Planning uses the real step's reward.", f"reward={real}.reward")
    for flag in f"{real}.terminal", "False":
        yield mutate_sample(
            backup_line,
            "Planning uses the real step's next state.",
            f"next_state={real}.next_state, terminal={flag}",
        )
    yield mutate_sample(
        backup_line, "Planning uses the real step's next state.", f"next_state={real}.next_state"
    )
    yield mutate_sample(
        backup_line, "Planning uses the real step's terminal flag.", f"terminal={real}.terminal"
    )
    outcome = f"reward={real}.reward, next_state={real}.next_state, terminal={real}.terminal"
    yield mutate_sample(line, "Planning uses the real step's outcome, not the model's.", outcome)
    for description, changes in {
        "pair": f"state={real}.state, action={real}.action",
        "action": f"action={real}.action",
        "state": f"state={real}.state",
    }.items():
        yield mutate_sample(
            backup_line,
            f"Planning writes to the real step's {description}.",
            changes,
            writes_other_pairs=True,
        )
    yield create_mutation(backup_line, "Planning's backups are lost.", "q = backup(", "_ = backup(")


def create_terminal_skip_mutation(line: str, first_line: tuple[str, str]) -> Mutation:
    """Return the mutation that returns before `first_line`, which is a label and the start of its statement."""
    label, start = first_line
    edit = label, start, f"if real.terminal: return self\n    {start}"
    return Mutation(line, "It ignores a terminal step altogether.", (edit,), omits_steps=True)


def list_dyna_mutations(spec: AlgorithmSpec, first_line: tuple[str, str]) -> Iterator[Mutation]:
    """For an algorithm that backs up the real step, and plans on random picks."""
    roles, body_lines = spec.roles, spec.planning_lines
    real, model, repeat = roles["real"], roles["model"], roles["repeat"]
    call = "q = backup("
    no_backup = real, call, "q = self.q if True else backup("
    yield Mutation(
        real,
        "It never changes Q.",
        (no_backup, (repeat, "range(n)", "range(0)")),
        omits_steps=True,
        absent_lines=[model, repeat, *body_lines],
    )
    # One update too few comes first: it is the narrower case of no real backup, where a pick is always the real pair.
    yield from list_loop_mutations(repeat, body_lines)
    yield Mutation(real, "It makes no backup of the real step.", (no_backup,))
    yield create_mutation(
        real, "It skips the backup of a terminal step.", call, "q = self.q if real.terminal else backup("
    )
    yield create_terminal_skip_mutation(real, first_line)
    yield from list_model_mutations(model)
    yield from list_sample_mutations(roles["outcomes"], roles["backup"])
    yield from list_formula_mutations([real, roles["backup"]])
