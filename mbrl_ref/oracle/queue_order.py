"""Which of several equal priorities leaves a user's queue first. Any may, but at K = 1 it decides the curve."""

import numpy as np

from mbrl_ref.experiments.outside import Learner
from mbrl_ref.tables.queue import First

END, IDLE, HUB = 69, 68, 0
FEEDERS = range(1, 9)
TIED = [12, 10, 14, 11, 15, 13]
ORDERS: dict[First, list[int]] = {
    "oldest": TIED,
    "newest": TIED[::-1],
    "lowest-pair": sorted(TIED),
    "highest-pair": sorted(TIED, reverse=True),
}


def first_to_leave(agent: Learner) -> First | None:
    """Of a fresh sweeping agent with K = 1 and the course's sizes. None if its order has no name."""

    def learn(state: int, reward: float, next_state: int) -> list[int]:
        """The tied states whose values this step changes."""
        before = np.array(agent.q)
        agent.act(state)
        agent.learn(state, 0, reward, next_state, next_state == END)
        after = np.array(agent.q)
        return [tied for tied in TIED if (before[tied] != after[tied]).any()]

    for feeder in FEEDERS:
        learn(feeder, 0, HUB)
        learn(HUB, 0, END)
    # The windfall queues all feeders. They keep planning busy while the equal priorities arrive.
    learn(HUB, 1000, END)
    for state in TIED:
        learn(state, 1, END)
    left = [state for _ in range(len(FEEDERS) + len(TIED)) for state in learn(IDLE, 0, END)]
    return next((first for first, order in ORDERS.items() if left == order), None)
