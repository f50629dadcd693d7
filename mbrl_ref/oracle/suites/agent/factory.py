"""Creates the probes of one algorithm."""

import random
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import attrs

from mbrl_ref.formats.trace import Settings
from mbrl_ref.oracle.replay.algorithm_specs import AlgorithmSpec
from mbrl_ref.oracle.replay.probes import Probe, ProbeEvent, Trajectory
from mbrl_ref.oracle.suites.trajectories import END, ProbeStep, generate_trajectory
from mbrl_ref.tables.transition import Transition

DEFAULT_SETTINGS = {"n_states": 6, "n_actions": 4, "epsilon": 0.1, "alpha": 0.5, "gamma": 0.5}


@attrs.frozen
class ProbeFactory:
    """Each algorithm has a subclass."""

    rng: random.Random

    spec: ClassVar[AlgorithmSpec]
    extra_settings: ClassVar[Mapping[str, Any]] = frozendict()
    """The default of θ or κ."""
    min_k: ClassVar[int] = 0
    """The fewest planning updates with which the algorithm learns."""
    plans: ClassVar[bool] = True
    few_actions: ClassVar[int] = 4
    """The number of actions for probes whose branches grow with it."""

    def create_probe(
        self, target_role: str | None, k: int, *events: ProbeStep | ProbeEvent, **settings: Any
    ) -> Probe:
        """Return a probe with K = `k`. A tuple among `events` is a step, which is terminal if it reaches `END`."""
        steps = tuple(
            Transition(*event, event[3] == END) if isinstance(event, tuple) else event for event in events
        )
        values: dict[str, Any] = {**DEFAULT_SETTINGS, **self.extra_settings, **settings}
        return Probe(Settings(algorithm=self.spec.name, planning_updates=k, **values), steps, target_role)

    def draw_extra_settings(self, scale: float) -> dict[str, float]:
        """Return a random θ or κ for rewards of this scale."""
        return {}

    def list_large_k(self, length: int, max_successors: int) -> list[int]:
        """Return the highest values of K whose branches can be enumerated on such a trajectory."""
        return [3 if length <= 3 else 1]

    def create_random_probe(self, length: int) -> Probe:
        rng = self.rng
        n_states, n_actions = rng.randint(3, 6), rng.choice([2, 2, 3, 4])
        states, terminal_count = (
            rng.sample(range(n_states), n_states),
            rng.choice([0, 1, 1, 2]) % (n_states - 1),
        )
        max_successors, scale = rng.choice([1, 2, 3]), rng.choice([1, 1, 1, 50, 0.02])
        actions = rng.sample(range(n_actions), rng.choice([2, n_actions]))
        trajectory = generate_trajectory(
            rng,
            states[terminal_count:],
            states[:terminal_count],
            actions,
            length,
            max_successors=max_successors,
            scale=scale,
        )
        return self.create_probe(
            None, rng.choice([0, 1, 1, 1, 2, 2, 2, 2, *self.list_large_k(length, max_successors) * 2]), *trajectory,
            n_states=n_states, n_actions=n_actions, alpha=rng.choice([1.0, 0.8, 0.5, 0.3, 0.1]),
            gamma=rng.choice([1.0, 0.95, 0.9, 0.75, 0.5, 0.25]), **self.draw_extra_settings(scale),
        )  # fmt: skip

    def generate_diagnostic_probes(self) -> Iterator[Probe]:
        """Yield short probes whose numbers make no two formulas agree by coincidence."""
        rng = self.rng

        def create(k: int, steps: Trajectory | list[ProbeStep], n_actions: int = 2) -> Probe:
            rates = {"alpha": rng.randint(23, 43) / 100, "gamma": rng.randint(79, 88) / 100}
            extra_settings = self.draw_extra_settings(rng.randint(7, 13) / 10)
            return self.create_probe(None, k, *steps, n_actions=n_actions, **rates, **extra_settings)

        def draw_reward() -> float:
            return round(rng.choice([-1, 1, 1]) * rng.uniform(2, 6), 2)

        for k in range(4):
            yield create(k, [(1, 1, abs(draw_reward()), END)])
            yield create(k, [(1, 0, draw_reward(), 2)])
            yield create(k, [(1, 1, draw_reward(), END)] * 2)
            yield create(k, [(2, 1, abs(draw_reward()), END), (1, 0, draw_reward(), 2)])
            yield create(k, [(1, 0, 0, 2), (2, 1, abs(draw_reward()), END), (1, 0, 0, 2)])
        for k in 1, 2:
            yield create(k, [(0, action % 4, draw_reward(), END) for action in range(6)], 4)
            yield create(k, [(1, 0, draw_reward(), successor) for successor in (END, END, 1, 2)])
        for k, length in [(0, 8), (0, 12)] + [(1, 5), (2, 4), (1, 9), (2 + self.min_k, 6)] * 3:
            states = rng.sample(range(END), rng.choice([2, 3]))
            yield create(
                k,
                generate_trajectory(
                    rng, states, (END,), (0, 1), length, max_successors=rng.choice([1, 1, 2])
                ),
            )
