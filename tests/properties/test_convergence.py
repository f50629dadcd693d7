"""Planning converges to the model's optimum, at the rate that the theorems of specs/ give."""

import math
from collections import Counter
from fractions import Fraction

import attrs
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from properties.naive import NaiveAgent, Recorder, learned, optimum, outcomes_of

import mbrl_ref as mb
from mbrl_ref.testing.strategies import agents, chances, histories, mdps

ROUNDING = 1e-11
alphas, gammas = st.floats(0.5, 1), st.floats(0, 0.6)
deterministic = mdps(max_outcomes=1) | mdps(max_outcomes=1, action_sets=True)


def error(q, best):
    return max(abs(q[pair] - value) for pair, value in best.items())


def contraction(learner, picks, pairs):
    """ρ^m, where a round ends when every pair has been backed up."""
    rounds, waiting = 0, set(pairs)
    for pair in picks:
        waiting.discard(pair)
        if not waiting:
            rounds, waiting = rounds + 1, set(pairs)
    return (1 - learner.alpha * (1 - learner.gamma)) ** rounds


def picks_of(recorder):
    return list(zip(recorder.chosen("state"), recorder.chosen("action"), strict=True))


def enough_updates(pairs, rarest_share):
    """A round takes at most (1 + ln pairs) / share draws on average; 100 of them make 0.8^m small."""
    return math.ceil(100 * (1 + math.log(pairs)) / rarest_share)


def naive_model(agent, steps):
    """The naive agent that has seen `steps`, and {pair: outcomes} of what it can plan on."""
    naive = NaiveAgent(attrs.evolve(agent, planning_updates=0))
    for step in steps:
        naive.learn(step, None)
    return naive, {pair: naive.outcomes(*pair) for pair in naive.plannable()}


@given(deterministic, alphas, gammas, st.floats(-10, 10), st.integers())
def test_q_planning_converges_on_a_deterministic_model(mdp, alpha, gamma, initial, seed):
    planner = mb.QPlanning(
        n_states=mdp.n_states, n_actions=mdp.n_actions, alpha=alpha, gamma=gamma, q=initial
    )
    best, _ = optimum(outcomes_of(mdp), mdp.available, gamma)
    chance = Recorder(seed)
    planned = planner.plan(mdp, enough_updates(len(best), 1 / (mdp.n_states * mdp.n_actions)), chance)
    bound = contraction(planner, picks_of(chance), best) * error(planner.q, best) + ROUNDING
    assert error(planned.q, best) <= bound < 1e-6


@pytest.mark.parametrize("listing", [mb.DynaQ, mb.TabularDynaQ, mb.DynaQPlus])
@given(history=histories(deterministic, max_steps=12), seed=st.integers(), data=st.data())
def test_dyna_converges_on_a_deterministic_model(listing, history, seed, data):
    """τ stands still during one step's planning, so Dyna-Q+ finds the optimum for r + κ√τ."""
    agent = data.draw(agents(history.mdp, [listing], alpha=alphas, gamma=gammas))
    naive, outcomes = naive_model(agent, history.steps)
    best, _ = optimum(outcomes, naive.actions, agent.gamma, bonus=naive.bonus)
    *earlier, last = history.steps
    agent = learned(agent, earlier, mb.Seeded(0))
    updates = enough_updates(len(best), 1 / (agent.n_states * agent.n_actions + len(history.steps)))
    chance = Recorder(seed)
    before, after = (attrs.evolve(agent, planning_updates=k).learn(last, chance) for k in (0, updates))
    bound = contraction(agent, picks_of(chance), best) * error(before.q, best) + ROUNDING
    assert error(after.q, best) <= bound < 1e-6


NOISY = mb.MDP.from_outcomes(
    [
        *[(0, 0, "1/2", 0, 1, False), (0, 0, "1/2", 1, -1, False), (0, 1, 1, 2, 0.25, True)],
        *[(1, 0, "3/4", 0, 1, False), (1, 0, "1/4", 2, 0, True), (1, 1, 1, 1, -1, False)],
    ]
)
noisy = mdps(max_states=3, max_actions=2).filter(lambda mdp: len({row.reward for row in mdp}) > 2)
ALPHA, GAMMA, UPDATES, DELTA = 0.002, 0.5, 200_000, 1e-9
few = settings(max_examples=max(2, settings().max_examples // 50))


def assert_converged_up_to_noise(learner, before, after, outcomes, actions, samples):
    best, target = optimum(outcomes, actions, GAMMA)
    deviation = {step: target(step) - best[pair] for pair, steps in outcomes.items() for step in steps}
    noise, largest = Counter(), 0.0
    for step in samples:
        pair = step.state, step.action
        noise[pair] += ALPHA * (deviation[step] - noise[pair])
        largest = max(largest, abs(noise[pair]))
    widest = max(max(map(target, steps)) - min(map(target, steps)) for steps in outcomes.values())
    assert largest <= widest * math.sqrt(ALPHA * math.log(2 * UPDATES / DELTA) / (2 * (2 - ALPHA))) + ROUNDING
    shrink = contraction(learner, [(step.state, step.action) for step in samples], best)
    bound = shrink * error(before, best) + largest / (1 - GAMMA)
    assert error(after, best) <= bound + ROUNDING
    # Q could lie anywhere within ±scale.
    scale = max(abs(step.reward) for step in deviation) / (1 - GAMMA)
    assert bound <= scale / 4


@few
@example(NOISY)
@given(noisy)
def test_q_planning_converges_up_to_noise_on_a_stochastic_model(mdp):
    planner = mb.QPlanning(n_states=mdp.n_states, n_actions=mdp.n_actions, alpha=ALPHA, gamma=GAMMA)
    chance = Recorder()
    q = planner.plan(mdp, UPDATES, chance).q
    assert_converged_up_to_noise(
        planner, planner.q, q, outcomes_of(mdp), mdp.available, chance.chosen("outcome")
    )


@few
@given(histories(NOISY, min_steps=30).filter(lambda history: len(set(history.steps)) > 4))
def test_dyna_converges_up_to_noise_on_a_stochastic_model(history):
    agent = mb.DynaQ(n_states=3, n_actions=2, alpha=ALPHA, gamma=GAMMA, epsilon=0, planning_updates=0)
    naive, outcomes = naive_model(agent, history.steps)
    *earlier, last = history.steps
    chance = Recorder()
    agent = learned(agent, earlier, chance)
    before, after = (attrs.evolve(agent, planning_updates=k).learn(last, chance).q for k in (0, UPDATES))
    assert_converged_up_to_noise(agent, before, after, outcomes, naive.actions, chance.chosen("outcome"))


@pytest.mark.parametrize(
    ("worlds", "options"),
    [(deterministic, {}), (mdps(), {"expected_update": True, "expected_priority": True})],
    ids=["deterministic", "stochastic"],
)
@given(chance=chances(), data=st.data())
def test_sweeping_queues_every_large_residual_and_so_converges(worlds, options, chance, data):
    history, theta = data.draw(histories(worlds, max_steps=15)), 1e-7
    fixed = {"alpha": 1, "gamma": gammas, "theta": theta, "direct_update": False, **options}
    fresh = agent = data.draw(agents(history.mdp, [mb.PrioritizedSweeping], **fixed))
    for time, step in enumerate(history.steps, 1):
        if time == len(history.steps):
            agent = attrs.evolve(agent, planning_updates=10**6)
        agent = agent.learn(step, chance)
        naive, outcomes = naive_model(fresh, history.steps[:time])
        naive.q = [agent.q[state] for state in range(agent.n_states)]
        queued = {entry[:2] for entry in agent.queue.entries}
        for pair in outcomes.keys() - queued:
            assert abs(naive.error(outcomes[pair])) <= theta + ROUNDING
    assert not agent.queue
    best, _ = optimum(outcomes, naive.actions, agent.gamma)
    assert error(agent.q, best) <= theta / (1 - agent.gamma) + ROUNDING < 1e-6


@given(histories(), st.sampled_from([0, 0.5, 0.75]), st.sampled_from([0, 2, 150]), chances())
def test_the_residual_bounds_the_error_of_any_q(history, gamma, sweeps, chance):
    shape = {"n_states": history.mdp.n_states, "n_actions": history.mdp.n_actions}
    agent = mb.DynaQ(**shape, alpha=1, gamma=gamma, epsilon=0, planning_updates=1)
    agent = learned(agent, history.steps, chance)
    q, model = agent.q, agent.model
    pairs = {(step.state, step.action) for step in history.steps}

    def mean_error(pair):
        return sum(share * mb.td_error(q, step, gamma) for share, step in model.distribution(*pair))

    for pair in list(pairs) * sweeps:
        q = q.set(*pair, q[pair] + mean_error(pair))
    best = mb.solve(model.to_mdp(untried="zero"), gamma=gamma, exact=True).q
    residual = max(abs(mean_error(pair)) for pair in pairs)
    size = max(abs(step.reward) for step in history.steps) + max(abs(q[pair]) for pair in pairs)
    eta = (model.n_states + 4) * 2**-52 * size
    bound = (residual + eta) / (1 - gamma)
    assert max(abs(Fraction(q[s, a]) - best[s][a]) for s, a in pairs) <= bound
    assert sweeps < 150 or bound < 1e-11
