"""The suite of Q-learning, which is Algorithm 2 at K = 0."""

from mbrl_ref.oracle.suites.agent.acting import create_acting_check
from mbrl_ref.oracle.suites.agent.common_checks import RANDOM_CHECK, create_long_run_check, create_size_check
from mbrl_ref.oracle.suites.agent.dyna_q import DynaProbeFactory, create_real_update_check
from mbrl_ref.oracle.suites.agent.session import create_agent_suite


class QLearningProbeFactory(DynaProbeFactory):
    plans = False


SUITE = create_agent_suite(
    QLearningProbeFactory,
    [
        create_real_update_check("A2.6"),
        create_size_check(),
        RANDOM_CHECK,
        create_long_run_check(),
        create_acting_check("A2.3"),
    ],
)
