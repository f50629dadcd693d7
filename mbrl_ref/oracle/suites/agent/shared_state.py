"""Detects state that an agent's instances share."""

import numpy as np

from mbrl_ref.oracle.binding.capabilities import Capabilities
from mbrl_ref.oracle.diagnosis.findings import attach_evidence
from mbrl_ref.oracle.replay.probes import Probe
from mbrl_ref.oracle.reporting.findings import Finding, create_runtime_finding
from mbrl_ref.oracle.reporting.formatting import format_number
from mbrl_ref.oracle.suites.agent.runner import AgentRunner
from mbrl_ref.oracle.suites.trajectories import END, ProbeStep

MARKER_REWARD = 70_000


def find_shared_state(runner: AgentRunner, capabilities: Capabilities) -> Finding | None:
    """Give one instance huge rewards and the next small ones. A huge value in the second comes from the first."""

    def create_probe(action: int, reward: float) -> Probe:
        """The table is large enough for whatever earlier instances left in a shared model."""
        steps: list[ProbeStep] = [(0, action, reward, 1), (1, action, reward, END)] * 3
        return runner.factory.create_probe(None, 2, *steps, n_states=12, n_actions=6)

    probes = runner.fit_probes([create_probe(0, MARKER_REWARD), create_probe(1, 1)], capabilities)
    first, second = (runner.run_probe(probe, capabilities).run for probe in probes)
    largest = max(
        (float(np.abs(event.q).max()) for event in second.learned if event.q is not None), default=0.0
    )
    if largest < MARKER_REWARD / 100 + 100 * np.abs(first.first_table()).max():
        return None
    message = (
        f"One instance learned these steps with rewards of {MARKER_REWARD}. "
        "A new instance then learned them as shown,\n"
        f"and its Q reached {format_number(largest)}. Look for a class attribute, "
        "a global, or a mutable default argument."
    )
    return attach_evidence(
        create_runtime_finding("shared-state", message, got=largest), second.settings, second.history
    )
