"""30-run means against bands that hold 99.99% of such means, from 2,000 seeds of other implementations."""

import statistics

import pytest

import mbrl_ref as mb
from mbrl_ref import envs
from mbrl_ref.experiments import figures, run_seeds

pytestmark = pytest.mark.heavy


def test_figure_8_2():
    [chart] = figures.figure_8_2()
    bands = {"n = 0": (342, 1252, 3460, 4902), "n = 5": (104, 201, 974, 1089), "n = 50": (32, 48, 807, 907)}
    assert [curve.label for curve in chart.curves] == list(bands)
    assert chart.optimum == 14
    for curve, (low, high, total_low, total_high) in zip(chart.curves, bands.values(), strict=True):
        assert (curve.x, set(curve.runs)) == (tuple(range(2, 51)), {30})
        assert low <= curve.mean[0] <= high
        assert total_low <= sum(curve.mean) <= total_high


def test_episode_1_is_a_random_walk():
    agent = mb.TabularDynaQ(n_states=54, n_actions=4, planning_updates=0, epsilon=0.1, alpha=0.1, gamma=0.95)
    lengths = [
        len(result.rewards) for result in run_seeds(agent, envs.make("dyna-maze"), seeds=400, episodes=1)
    ]
    assert statistics.fmean(lengths) == pytest.approx(868.73, abs=4 * statistics.stdev(lengths) / 400**0.5)


@pytest.mark.parametrize(
    ("figure", "steps", "plain", "curious"),
    [(figures.figure_8_4, 3000, (48, 104), (124, 145)), (figures.figure_8_5, 6000, (261, 305), (358, 371))],
)
def test_the_changing_mazes(figure, steps, plain, curious):
    [chart] = figure()
    for curve, (low, high) in zip(chart.curves, (plain, curious), strict=True):
        assert (curve.x[-1], curve.runs[-1]) == (steps, 30)
        assert low <= curve.mean[-1] <= high


@pytest.mark.parametrize(
    ("name", "n", "kappa", "steps", "low", "high"),
    [("blocking-maze", 10, 1e-4, 3000, 3, 47), ("shortcut-maze", 50, 1e-3, 6000, 89, 223)],
)
def test_dyna_q_plus_that_ignores_untried_actions(name, n, kappa, steps, low, high):
    agent = mb.DynaQPlus(
        n_states=54,
        n_actions=4,
        planning_updates=n,
        epsilon=0.1,
        alpha=1,
        gamma=0.95,
        kappa=kappa,
        untried="ignored",
    )
    results = run_seeds(agent, envs.make(name), seeds=30, steps=steps)
    assert low <= statistics.fmean(sum(result.rewards) for result in results) <= high


def test_example_8_4():
    """There is no band here. Rare slow runs carry much of the variance, which 30 runs would understate."""
    [chart] = figures.example_8_4(seeds=100, scales=(1, 2))
    for curve, expected in zip(chart.curves, [(7335, 31778), (973, 7933)], strict=True):
        assert curve.x == (46, 184)
        assert min(curve.runs) >= 85
        for mean, margin, reference in zip(curve.mean, curve.margin, expected, strict=True):
            assert abs(mean - reference) <= 2 * margin < reference / 2  # Four standard errors.


def test_the_courses_curves():
    charts = figures.course_curves(seeds=2)
    assert [chart.optimum for chart in charts] == pytest.approx([83.6784, 84, 83.6784, 84], abs=5e-5)
    for chart in charts:
        assert [curve.label for curve in chart.curves] == ["K = 0", "K = 1", "K = 3", "K = 5"]
        assert {curve.x for curve in chart.curves} == {tuple(range(0, 10_001, 250))}
    dyna, sweeping = charts[1].curves, charts[3].curves  # With the wind always on.
    assert 0 < dyna[3].mean[-1] <= 84
    assert 0 < sweeping[3].mean[-1] <= 84
    assert max(sweeping[0].mean) < -80  # Algorithm 3 learns nothing without planning.
