"""What planning needs of the outcomes: each pair's mean reward, and where it leads if the episode goes on."""

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from mbrl_ref.mdp.numbers import Flags, Indices, Numbers, run_edges, run_sums


@frozen(eq=False)
class Summary:
    """End states are left out, and the others are numbered by their position in `acting`."""

    acting: Indices
    first_pair: Indices
    """The pairs of the i-th acting state are `first_pair[i]:first_pair[i + 1]`."""
    reward: Numbers
    gross_reward: Numbers
    """The mean of |reward|, which says how much rounding `reward` may hold."""
    exits: Flags
    """Whether the pair can end the episode."""
    first_move: NDArray[np.int32]
    successor: NDArray[np.int32]
    probability: Numbers
    """With `first_move` and `successor`, the pairs × states matrix of going on, in compressed sparse rows."""


def summarise(
    first: Indices,
    pair_state: Indices,
    probability: Numbers,
    next_state: Indices,
    reward: Numbers,
    terminal: Flags,
) -> Summary:
    """From sorted outcomes, of which the i-th pair's are `first[i]:first[i + 1]`; in floats or in fractions."""
    first_pair = run_edges(pair_state)
    acting = pair_state[first_pair[:-1]]
    position = np.zeros(int(acting.max(initial=0)) + 1, dtype=np.int32)
    position[acting] = np.arange(len(acting))
    paid = probability * reward

    going = np.flatnonzero(~terminal)
    pair = np.repeat(np.arange(len(pair_state)), np.diff(first))[going]
    successor = position[next_state[going]]
    merged = run_edges(pair * len(acting) + successor)
    return Summary(
        acting,
        first_pair,
        run_sums(paid, first),
        run_sums(abs(paid), first),
        np.logical_or.reduceat(terminal, first[:-1]),
        np.append(0, np.bincount(pair[merged[:-1]], minlength=len(pair_state)).cumsum()).astype(np.int32),
        successor[merged[:-1]],
        run_sums(probability[going], merged),
    )
