import csv

import pytest

from mbrl_ref.cli.main import main
from mbrl_ref.experiments import figures


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def data():
    with open("data.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "title", "points"),
    [("8.2", "Figure 8.2", 3 * 49), ("8.4", "Figure 8.4", 2 * 3000), ("8.5", "Figure 8.5", 2 * 6000),
     ("example-8.4", "Example 8.4", 2 * 4), ("course", "Dyna, wind 0.9", 16 * 41)],
)  # fmt: skip
def test_each_figure_is_drawn(name, title, points, tmp_path):
    assert main(["figure", name, "--runs", "1", "--jobs", "1", "--data", "data.csv"]) == 0
    assert (tmp_path / f"figure-{name}.png").read_bytes().startswith(b"\x89PNG")
    assert len(data()) == points
    assert data()[0]["panel"].startswith(title)


@pytest.mark.heavy
def test_runs_and_seed_choose_the_seeds():
    assert main(["figure", "8.2", "--runs", "2", "--seed", "5", "--data", "data.csv", "-o", "out.pdf"]) == 0
    [chart] = figures.figure_8_2([5, 6])
    assert [float(row["mean"]) for row in data()] == [mean for curve in chart.curves for mean in curve.mean]


def test_values_have_a_panel_for_each_phase(tmp_path):
    flags = "--env blocking-maze --option change_at=5 --gamma 0.5 --data data.csv -o out.svg"
    assert main(["figure", "values", *flags.split()]) == 0
    assert {row["panel"]: float(row["value"]) for row in data() if row["state"] == "48"} == pytest.approx(
        {"V* at γ = 0.5": 0.5**9, "V* at γ = 0.5, after step 5": 0.5**15}, abs=1e-8
    )
    assert "<svg" in (tmp_path / "out.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "cause"),
    [("8.2 --gamma 0.5", "--gamma does not apply"), ("values --runs 3", "--runs does not apply"),
     ("values --env Blackjack-v1", "FrozenLake"), ("values --gamma 2", "gamma must be"),
     ("8.2 --seed -1", "--seed")],
)  # fmt: skip
def test_bad_input_exits_2_and_writes_nothing(line, cause, capsys, tmp_path):
    assert main(["figure", *line.split()]) == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
