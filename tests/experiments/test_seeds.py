import gymnasium
import joblib
import pytest

import mbrl_ref as mb
from mbrl_ref import envs
from mbrl_ref.experiments import Evaluation, UnfinishedError, run_seeds

SETTINGS = {"planning_updates": 2, "epsilon": 0.1, "alpha": 0.5, "gamma": 0.9}
AGENT = mb.PrioritizedSweeping(n_states=70, n_actions=4, **SETTINGS)
WORLD = envs.make("windy-gridworld")
OPTIONS = {"steps": 200, "evaluation": Evaluation(100, episodes=2)}
SEEDS = [5, 0, 2**70]


def one_by_one():
    return tuple(mb.run(AGENT, WORLD, seed=seed, **OPTIONS) for seed in SEEDS)


class Ageing:
    """Pays more with each step, whatever the resets."""

    n_states = n_actions = 1
    age = 0

    def reset(self, chance):
        return 0

    def step(self, action, chance):
        self.age += 1
        return mb.Transition(0, 0, self.age, 0), False


@pytest.mark.parametrize("jobs", [None, 1, pytest.param(2, marks=pytest.mark.heavy)])
def test_any_worker_count_gives_the_same_results(jobs):
    reports = []
    results = run_seeds(
        AGENT, WORLD, seeds=SEEDS, jobs=jobs, progress=lambda *n: reports.append(n), **OPTIONS
    )
    assert results == one_by_one()
    assert reports == [(0, 3), (1, 3), (2, 3), (3, 3)]


@pytest.mark.heavy
def test_a_dask_cluster_gives_the_same_results():
    from distributed import Client, LocalCluster, get_task_stream

    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster),
        get_task_stream() as tasks,
        joblib.parallel_config(backend="dask"),
    ):
        results = run_seeds(AGENT, WORLD, seeds=SEEDS, **OPTIONS)
    assert results == one_by_one()
    assert tasks.data


@pytest.mark.parametrize("env", [Ageing(), Ageing])
def test_no_run_inherits_anothers_environment(env):
    results = run_seeds(mb.DynaQ(n_states=1, n_actions=1, **SETTINGS), env, seeds=2, steps=2)
    assert [(result.seed, result.rewards) for result in results] == [(0, (1, 2)), (1, (1, 2))]


def test_a_function_also_makes_the_evaluations_environment():
    agent = mb.DynaQ(n_states=16, n_actions=4, **SETTINGS)
    made = run_seeds(agent, lambda: gymnasium.make("FrozenLake-v1"), seeds=2, **OPTIONS)
    assert made == run_seeds(agent, gymnasium.make("FrozenLake-v1"), seeds=2, **OPTIONS)
    evaluation = Evaluation(2, episodes=1, max_episode_steps=1)
    [result] = run_seeds(
        mb.DynaQ(n_states=1, n_actions=1, **SETTINGS), Ageing, seeds=1, steps=2, evaluation=evaluation
    )
    assert (result.rewards, len(result.evaluations)) == ((1, 2), 2)


@pytest.mark.heavy
def test_the_step_limit_is_reported_from_a_worker():
    with pytest.raises(UnfinishedError, match="after 3 steps"):
        run_seeds(AGENT, WORLD, seeds=2, jobs=2, episodes=1, step_limit=3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"seeds": 0}, "seeds"), ({"seeds": []}, "at least one"), ({"seeds": [1, 1]}, "twice"),
     ({"seeds": [0.5]}, "seed"), ({"seeds": 2, "jobs": 0}, "jobs")],
)  # fmt: skip
def test_bad_input_is_named(options, cause):
    with pytest.raises(mb.InputError, match=cause):
        run_seeds(AGENT, WORLD, steps=1, **options)


def test_a_changing_world_from_a_function_is_evaluated_in_the_phase_that_training_has_reached():
    def make():
        return mb.envs.from_text("S.G", "S#G", changes=[50]).to_gymnasium()

    agent = mb.DynaQ(n_states=3, n_actions=4, planning_updates=5, epsilon=0.5, alpha=1, gamma=0.9)
    [result] = run_seeds(agent, make, seeds=1, steps=50, evaluation=Evaluation(50, episodes=1))
    assert result.evaluations[-1] == (50, 0.0)  # The wall has closed the only way.


def test_a_backend_that_cannot_stream_its_results():
    agent = mb.DynaQ(n_states=54, n_actions=4, planning_updates=1, epsilon=0.1, alpha=0.1, gamma=0.95)
    maze = mb.envs.make("dyna-maze")
    with joblib.parallel_config(backend="multiprocessing"):
        results = mb.run_seeds(agent, maze, seeds=2, jobs=2, steps=20)
    assert results == tuple(mb.run(agent, maze, steps=20, seed=seed) for seed in (0, 1))
