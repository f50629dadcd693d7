import math
import pickle

import pytest

import mbrl_ref as mb
from mbrl_ref import envs
from mbrl_ref.experiments import Evaluation, maps, plots, records
from mbrl_ref.experiments.curves import Chart, Curve

CHAIN = mb.MDP.from_outcomes([(0, 0, 1, 1, 1, False), (1, 0, 1, 2, 2, True)])
AGENT = mb.DynaQ(n_states=3, n_actions=1, planning_updates=0, epsilon=0, alpha=1, gamma=1)


def test_the_band_is_students_interval():
    nan = math.nan
    curve = Curve.over("", [10, 20, 30, 40], [[1, 0, nan, nan], [2, 2, nan, 5], [3, nan, nan, nan]])
    assert (curve.x, curve.mean, curve.runs) == ((10, 20, 40), (2, 1, 5), (3, 2, 1))
    # The tables' 97.5% points of t with 2 and 1 degrees of freedom.
    assert curve.margin == (pytest.approx(4.3027 / 3**0.5, rel=1e-4), pytest.approx(12.706, rel=1e-4), None)
    assert pickle.loads(pickle.dumps(curve)) == curve


@pytest.mark.parametrize(
    ("measure", "x", "mean"),
    [
        ("total-reward", (1, 2, 3), (1, 3, 4)),
        ("episode-length", (1,), (2,)),
        ("episode-return", (1,), (3,)),
        ("evaluation", (0, 2), (3, 3)),
    ],
)
def test_a_curve_goes_as_far_as_all_runs_got(measure, x, mean):
    results = [mb.run(AGENT, CHAIN, steps=steps, evaluation=Evaluation(2)) for steps in (6, 3)]
    curve = Curve.of("", results, measure)
    assert (curve.x, curve.mean, set(curve.margin)) == (x, mean, {0})


def test_a_curve_needs_runs_and_a_measure():
    for results, measure in ([], "evaluation"), ([mb.run(AGENT, CHAIN, steps=1)], "reward"):
        with pytest.raises(mb.InputError, match="total-reward"):
            Curve.of("", results, measure)


def test_a_chart_draws_the_mean_in_its_band():
    [axes] = plots.draw([Chart("t", "x", "y", [Curve("c", (1, 2), (5, 7), (1, 2), (3, 3))])]).axes
    assert axes.lines[0].get_xydata().tolist() == [[1, 5], [2, 7]]
    assert set(map(tuple, axes.collections[0].get_paths()[0].vertices)) == {(1, 4), (1, 6), (2, 5), (2, 9)}


def test_a_map_shows_each_value_and_every_optimal_action():
    [panel] = maps.optimal_values(envs.from_text("S.\n.G"), 0.5)
    assert list(records.panel_rows([panel]))[1:] == [
        (panel.title, 0, 0, 0, 0.5, "1 2"),
        (panel.title, 0, 1, 1, 1.0, "2"),
        (panel.title, 1, 0, 2, 1.0, "1"),
    ]
    axes = plots.draw([panel]).axes[0]
    arrows = axes.collections[0]
    assert axes.yaxis_inverted()
    assert list(zip(arrows.U > 0, arrows.V > 0, strict=True)) == [(1, 0), (0, 1), (0, 1), (1, 0)]
    assert axes.images[1].get_array().tolist() == [[0.5, 1.0], [1.0, None]]


def test_the_windy_grid_counts_up_its_columns():
    [panel] = maps.optimal_values(envs.make("windy-gridworld", wind=1), 1)
    assert panel.grid.cells("SG") == [(3, 0, 3), (3, 7, 52)]
    assert panel.grid.numbers()[6, :2].tolist() == [0, 7]
    assert plots.draw([panel]).axes[0].images[1].get_array()[3, 0] == pytest.approx(84)


def test_learned_values_show_no_arrow_where_all_actions_tie():
    agent = mb.DynaQ(n_states=3, n_actions=4, planning_updates=0, epsilon=0, alpha=1, gamma=1)
    agent = agent.learn(mb.Transition(1, 1, 1.0, 2, True), mb.Seeded(0))
    [panel] = maps.learned_values(envs.from_text("S.G"), agent)
    assert (panel.values, panel.best) == ((0, 1, 0), ((), (1,), ()))
    with pytest.raises(mb.InputError, match="gridworld"):
        maps.learned_values(envs.World(CHAIN), AGENT)


def test_labels_stay_text(tmp_path):
    chart = Chart(r"$\nonsense$", "x", "y", [Curve.over("=1+1", [1], [[1]]), Curve.over("_mine", [1], [[2]])])
    plots.save([chart], tmp_path / "chart.svg")
    legend = plots.draw([chart]).axes[0].get_legend()
    assert [text.get_text() for text in legend.texts] == ["=1+1", "_mine"]
    assert list(records.panel_rows([chart]))[1][1] == "'=1+1"


def test_an_unknown_format_writes_nothing(tmp_path):
    with pytest.raises(mb.InputError, match=r"\.png"):
        plots.save([Chart("", "", "", [])], tmp_path / "chart")
    assert not list(tmp_path.iterdir())
