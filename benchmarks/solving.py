"""`solve` beside quantecon, and `mbrl-ref solve LOG` beside reading the log with pandas."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from racing import race
from scipy.sparse import csr_array

import mbrl_ref as mb

ERROR = 5e-9  # What quantecon's epsilon = 1e-8 promises of the values.
HOPELESS = 3  # A peer's method is cut off, by its iteration cap, at about this many times the other's time.


def slippery_grid(side: int) -> tuple[csr_array, np.ndarray]:
    """0.8 ahead and 0.1 to each side, -1 a step, and an absorbing goal in the last corner."""
    n = side * side
    row, column = np.divmod(np.arange(n), side)
    moved = [
        np.clip(row + down, 0, side - 1) * side + np.clip(column + right, 0, side - 1)
        for down, right in ((-1, 0), (0, 1), (1, 0), (0, -1))
    ]
    successor = np.array([[moved[a], moved[a - 1], moved[(a + 1) % 4]] for a in range(4)]).transpose(2, 0, 1)
    successor[-1] = n - 1
    reward = np.full((n, 4), -1.0)
    reward[-1] = 0.0
    return _matrix(successor, np.broadcast_to([0.8, 0.1, 0.1], successor.shape)), reward


def random_mdp(n: int) -> tuple[csr_array, np.ndarray]:
    rng = np.random.default_rng(0)
    return _matrix(rng.integers(n, size=(n, 4, 5)), rng.dirichlet(np.ones(5), size=(n, 4))), rng.random(
        (n, 4)
    )


def _matrix(successor: np.ndarray, probability: np.ndarray) -> csr_array:
    n, actions, width = successor.shape
    pair = np.repeat(np.arange(n * actions, dtype=np.int32), width)
    return csr_array(
        (probability.ravel(), (pair, successor.ravel().astype(np.int32))), shape=(n * actions, n)
    )


PROBLEMS = {
    "100² grid, γ .95": (partial(slippery_grid, 100), 0.95),
    "100² grid, γ .999": (partial(slippery_grid, 100), 0.999),
    "300² grid, γ .95": (partial(slippery_grid, 300), 0.95),
    "300² grid, γ .999": (partial(slippery_grid, 300), 0.999),
    "random 10^4, γ .95": (partial(random_mdp, 10**4), 0.95),
    "random 10^5, γ .95": (partial(random_mdp, 10**5), 0.95),
    "random 10^5, γ .999": (partial(random_mdp, 10**5), 0.999),
}


def against_quantecon(name: str, p: csr_array, r: np.ndarray, gamma: float) -> None:
    from quantecon.markov import DiscreteDP

    mdp = mb.MDP.from_arrays(p, r, layout="SAS")
    peer = DiscreteDP(r.ravel(), p, gamma, *np.divmod(np.arange(r.size), r.shape[1]))
    sides = {"ours": lambda: mb.solve(mdp, gamma, tolerance=ERROR)}
    # An iteration of mpi costs less than 10 of vi, so vi is left out if it needs many more than that.
    cap = 10 * HOPELESS * peer.solve("mpi", epsilon=2 * ERROR, max_iter=10**6).num_iter
    methods = ["mpi", "vi"] if peer.solve("vi", epsilon=2 * ERROR, max_iter=cap).num_iter < cap else ["mpi"]
    sides |= {method: partial(peer.solve, method, epsilon=2 * ERROR, max_iter=10**6) for method in methods}
    times, answers = race(sides, rounds=15 if len(r) <= 10**4 else 3)  # Short jobs are noisy.
    for method in methods:
        gap = abs(answers["ours"].v - answers[method].v).max()
        if gap > 2 * ERROR:
            raise SystemExit(f"{name}: the values differ from those of quantecon's {method} by {gap:.2g}")
    method = min(methods, key=times.__getitem__)
    ours, theirs = times["ours"], times[method]
    print(
        f"solve, {name:21} {ours * 1e3:7.1f} ms   quantecon {method:3} {theirs * 1e3:7.1f} ms"
        f"   {theirs / ours:5.1f}× as fast"
    )


def against_pandas(name: str, noise: float) -> None:
    """10^6 steps over 10^4 states, each pair with 5 successors."""
    import pandas as pd

    rng, steps, n = np.random.default_rng(0), 10**6, 10**4
    state, action = rng.integers(n, size=steps), rng.integers(4, size=steps)
    log = pd.DataFrame(
        {
            "state": state,
            "action": action,
            "reward": rng.integers(-1, 2, size=(n, 4))[state, action] + noise * rng.normal(size=steps),
            "next_state": rng.integers(n, size=(n, 4, 5))[state, action, rng.integers(5, size=steps)],
            "done": rng.random(steps) < 0.01,
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "log.csv"))
        log.to_csv(path, index=False)
        commands = {
            "ours": [sys.executable, "-m", "mbrl_ref", "solve", path, "--gamma", "0.95", "--json"],
            "pandas": [sys.executable, "-c", "import sys, pandas; pandas.read_csv(sys.argv[1])", path],
        }
        times, answers = race(
            {side: partial(subprocess.check_output, words) for side, words in commands.items()}
        )
    result = json.loads(answers["ours"])
    target = log.reward + 0.95 * np.array(result["v"])[log.next_state] * ~log.done
    backed_up = target.groupby([log.state, log.action]).mean().unstack().to_numpy()
    if not np.allclose(
        backed_up, np.array(result["q"], dtype=float), 0, 2 * result["error_bound"], equal_nan=True
    ):
        raise SystemExit(f"{name}: the answer does not satisfy the log's Bellman equation")
    ours, theirs = times["ours"], times["pandas"]
    print(
        f"solve, {name:21} {ours * 1e3:7.0f} ms   pandas reads  {theirs * 1e3:7.0f} ms   {ours / theirs:5.1f}× as long"
    )


def main() -> None:
    for name, (build, gamma) in PROBLEMS.items():
        against_quantecon(name, *build(), gamma)
    against_pandas("log of 10^6 rows", noise=0.0)
    against_pandas("the same, noisy", noise=1.0)
