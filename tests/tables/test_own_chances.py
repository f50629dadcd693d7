"""Users' subclasses of Chance, and signals, behave alike in both builds."""

import copy
import pickle
import signal

import numpy as np
import pytest

import mbrl_ref as mb


@pytest.mark.parametrize("twin", [copy.deepcopy, lambda chance: pickle.loads(pickle.dumps(chance))])
def test_a_copy_keeps_the_script(twin):
    assert twin(mb.Scripted([1, 2])).choose([0, 1]) == 1


def test_a_subclass_may_decide_with_a_numpy_integer():
    class Likeliest(mb.Chance):
        def decide(self, what, options, probabilities):
            return np.argmax(probabilities)

    assert Likeliest().choose([0, 1], weights=[1, 3]) == 1


@pytest.mark.skipif(not hasattr(signal, "SIGVTALRM"), reason="it needs a timer of processor time")
def test_an_endless_rollout_can_be_interrupted():
    loop = mb.MDP.from_outcomes([(0, 0, 1, 0, 1, False), (0, 1, 1, 0, 0, False)])
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            mb.MCTS(simulations=2, horizon=5 * 10**8, gamma=0.9).search(loop, 0, mb.Seeded(0))
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert any(entry.name == "search" for entry in caught.traceback)
