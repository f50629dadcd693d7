"""`run` trains any actor, and its results convert to records."""

import math
import pickle

import attrs
import pytest

import mbrl_ref as mb
from mbrl_ref.experiments import Evaluation, run_seeds

CHAIN = mb.MDP.from_outcomes([(0, 0, 1, 1, 1.0, False), (1, 0, 1, 2, 2.0, True)], 0)


@attrs.frozen
class RewardSum:
    total: float = 0.0

    def act(self, state, chance):
        return 0

    def learn(self, real, chance):
        return RewardSum(self.total + real.reward)


class MutableRewardSum:
    total = 0.0

    def act(self, state, chance):
        return 0

    def learn(self, real, chance):
        self.total += real.reward
        return self


@pytest.mark.parametrize("actor", [RewardSum(), MutableRewardSum()])
def test_each_run_trains_its_own_copy_of_an_actor_and_records_its_metrics(actor):
    evaluation = Evaluation(every=2, episodes=1, metrics={"total": lambda trained: trained.total})
    results = run_seeds(actor, CHAIN, seeds=[7, 8], steps=4, evaluation=evaluation)
    assert (actor.total, [result.agent.total for result in results]) == (0, [6, 6])
    assert results[1].to_records("evaluations") == [
        {"seed": 8, "step": step, "mean_return": 3, "total": total}
        for step, total in [(0, 0), (2, 3), (4, 6)]
    ]
    assert pickle.loads(pickle.dumps(results[0])).metrics == {"total": (0, 3, 6)}


def test_records_have_the_columns_of_the_run_command():
    result = mb.run(RewardSum(), CHAIN, steps=3, seed=5)
    assert result.to_records("episodes") == [
        {"seed": 5, "episode": 1, "steps": 2, "return": 3, "truncated": False}
    ]
    assert result.to_records("steps")[-1] == {"seed": 5, "step": 3, "episode": 2, "reward": 1}
    with pytest.raises(mb.InputError, match="kind"):
        result.to_records("runs")


@pytest.mark.parametrize("metrics", [{"step": len}, {"error": 0.5}])
def test_a_metric_needs_a_free_name_and_a_function(metrics):
    with pytest.raises(mb.InputError, match=next(iter(metrics))):
        Evaluation(every=1, metrics=metrics)


def test_rms_error_is_over_the_available_pairs():
    comparison = mb.compare(CHAIN, [[5.0], [6.0], [99.0]], gamma=0.5)  # Q* is 2 in both states.
    assert comparison.rms_error == pytest.approx(math.sqrt((3**2 + 4**2) / 2))
