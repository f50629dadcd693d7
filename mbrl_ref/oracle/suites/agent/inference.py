"""Reads an agent's hard-coded hyperparameters off its individual writes to Q."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mbrl_ref.oracle.binding.capabilities import Capabilities
from mbrl_ref.oracle.errors import UndecidedCheck
from mbrl_ref.oracle.instrumentation.q_recorder import MAX_LOCATED_WRITES
from mbrl_ref.oracle.replay.probes import ProbeResult
from mbrl_ref.oracle.suites.agent.fitting import fit_probe
from mbrl_ref.oracle.suites.agent.runner import AgentRunner
from mbrl_ref.oracle.suites.trajectories import END, ProbeStep

REWARDS = (1e9, 3e8)
"""Each value is measured with both. Beside them, initial values and bonuses are negligible."""
OMITTED_VALUES = {"alpha": 1.0, "gamma": 1.0, "theta": 0.0, "kappa": 0.0}
"""The value at which each hyperparameter drops out of the formulas."""


class HyperparameterInference:
    def __init__(self, runner: AgentRunner, capabilities: Capabilities) -> None:
        self._runner, self._factory, self._capabilities = runner, runner.factory, capabilities
        self._estimators: Mapping[str, Callable[[float], float]] = {
            "planning_updates": self._count_updates,
            "alpha": self._measure_alpha,
            "gamma": self._measure_gamma,
            "theta": self._measure_theta,
            "kappa": self._measure_kappa,
        }

    def infer_all(self) -> Capabilities:
        """Return the capabilities with a value for each unknown hyperparameter except ε.

        Raises:
            UndecidedCheck: The writes do not show a value.
            CandidateError: The agent failed on a probe.
        """
        for name in filter(self._capabilities.is_unknown, self._estimators):
            with np.errstate(all="ignore"):
                value, repeated = (float(f"{self._estimators[name](reward):.4g}") for reward in REWARDS)
            declared = self._capabilities.declared_values.get(name)
            is_valid = value == repeated and _is_in_range(name, value)
            # A variable that has no effect was meant to have one, unless another value took its place.
            if (
                declared is not None
                and _is_in_range(name, declared)
                and (not is_valid or value == OMITTED_VALUES.get(name))
            ):
                value = declared
            elif not is_valid:
                raise UndecidedCheck(
                    f"the agent's {name} could not be set, and its writes to Q do not show one value",
                    f"Give the constructor a parameter {name}.",
                )
            self._capabilities = self._capabilities.with_inferred_value(
                name, int(value) if name == "planning_updates" else value
            )
        return self._capabilities

    def _run_steps(self, steps: Sequence[ProbeStep], **settings: float) -> ProbeResult:
        probe = self._factory.create_probe(None, 1, *steps, n_actions=2, epsilon=0.0, **settings)
        fitted = fit_probe(probe, self._capabilities)
        assert fitted is not None
        result = self._runner.run_probe(fitted, self._capabilities, locates_writes=True)
        if result.error is not None:
            raise result.error
        return result

    def _get_first_write(self, result: ProbeResult) -> float:
        writes = result.located_writes.writes if result.located_writes else ()
        return writes[0].value if writes else math.nan

    def _count_updates(self, reward: float) -> float:
        """Each backup of a self-loop changes Q, and queues the pair again."""
        result = self._run_steps(
            [(0, 0, reward, 0)], alpha=0.25, gamma=1.0, **dict.fromkeys(self._factory.extra_settings, 1.0)
        )
        count = len(result.located_writes.writes) if result.located_writes else math.nan
        has_direct_update = not self._factory.spec.has_queue
        return count - has_direct_update if count < MAX_LOCATED_WRITES else math.nan

    def _measure_alpha(self, reward: float) -> float:
        return self._get_first_write(self._run_steps([(0, 0, reward, END)])) / reward

    def _measure_gamma(self, reward: float) -> float:
        result = self._run_steps([(1, 0, reward, END), (0, 0, 0, 1)])
        next_value = np.asarray(result.run.learned[0].q)[1].max()
        return float(np.nan_to_num(self._get_first_write(result)) / (result.run.settings.alpha * next_value))

    def _measure_theta(self, _: float) -> float:
        """Return the highest round reward that the agent does not queue."""
        grid = [digit * 10.0**power for power in range(-9, 1) for digit in (1, 2, 5)]
        results = (self._run_steps([(0, 0, 0.99 * theta, END)]) for theta in grid)
        counts = [len(result.located_writes.writes) if result.located_writes else 0 for result in results]
        return max(
            (theta for theta, count in zip(grid, counts, strict=True) if count < counts[-1]), default=0.0
        )

    def _measure_kappa(self, _: float) -> float:
        """Without rewards, the first change of Q is ακ√τ, and the smallest τ is 1."""
        results = [
            self._run_steps([(0, 0, 0, END)] + [(1, 0, 0, END)] * (number % 2)) for number in range(40)
        ]
        values = [
            self._get_first_write(result)
            for result in results
            if not any(np.any(event.q) for event in result.run.learned[:-1])
        ]
        return min((value for value in values if value > 0), default=0.0) / results[0].run.settings.alpha


def _is_in_range(name: str, value: float) -> bool:
    return 0 < value <= 1 if name == "alpha" else 0 <= value <= (1 if name == "gamma" else 10**4)
