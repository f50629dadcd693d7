"""Each reader returns what was written, and meets any damage with an answer or our own error."""

import csv
import io
import json
from collections import defaultdict
from contextlib import suppress
from fractions import Fraction as F

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mbrl_ref import MDP, InputError, solve
from mbrl_ref.formats import read_mdp, read_q
from mbrl_ref.formats.output import write_csv
from mbrl_ref.formats.solution import solution_rows

NAMES = ["state", "action", "reward", "next_state", "done"]
LABELS = st.sampled_from(
    [0, 1, 7, -3, 10**12, "hall", "café", "a,b", "a;b", 'say "hi"', "two\nlines", "=1+1", "x y"]
)
STEPS = st.lists(
    st.tuples(LABELS, LABELS, st.integers(-9999, 9999).map(lambda n: n / 100), LABELS, st.booleans()),
    min_size=1,
    max_size=12,
)
DIALECTS = st.tuples(
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.booleans(),
)
JUNK = st.binary(max_size=3) | st.sampled_from(
    [*(bytes([byte]) for byte in b',;\t "\n\r[]{}:-./e09'), b"nan", b"1e999", b"1/0"]
)
DAMAGE = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 6), JUNK), min_size=1, max_size=3)
P = np.random.default_rng(0).dirichlet(np.ones(3), (3, 2))
SMALL = MDP.from_arrays(P, P[:, :, 0], layout="SAS")


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readers")

    def saved(name, content):
        (folder / name).write_bytes(content)
        return folder / name

    return saved


def delimited(rows, dialect):
    delimiter, line_end, encoding, decimal_comma = dialect
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=line_end).writerows(
        [str(cell).replace(".", ",") if decimal_comma and isinstance(cell, float) else cell for cell in row]
        for row in rows
    )
    return text.getvalue().encode(encoding)


def json_lines(steps):
    return "\n".join(json.dumps(dict(zip(NAMES, step, strict=True))) for step in steps).encode()


def numpy_file(write, *arrays, **named):
    write(stream := io.BytesIO(), *arrays, **named)
    return stream.getvalue()


def shares(rows):
    """The probability of each outcome, from rows of (state, action, weight, next_state, reward, terminal)."""
    acting, totals, found = {row[0] for row in rows}, defaultdict(float), defaultdict(float)
    for state, action, weight, *_ in rows:
        totals[state, action] += weight
    for state, action, weight, after, reward, terminal in rows:
        found[state, action, after, reward, terminal or after not in acting] += weight / totals[state, action]
    return dict(found)


@given(STEPS, DIALECTS)
def test_logs_and_outcome_tables_round_trip(save, steps, dialect):
    expected = shares([(s, a, 1, t, r, done) for s, a, r, t, done in steps])
    table = [(*step, str(F(1, sum(other[:2] == step[:2] for other in steps)))) for step in steps]
    for path in (
        save("log.csv", delimited([NAMES, *steps], dialect)),
        save("log.jsonl", json_lines(steps)),
        save("table.csv", delimited([[*NAMES, "probability"], *table], dialect)),
    ):
        mdp = read_mdp(path)
        states, actions = mdp.state_labels, mdp.action_labels
        found = shares([(states[s], actions[a], p, states[t], r, done) for s, a, p, t, r, done in mdp])
        assert found == pytest.approx(expected)


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 99), st.sampled_from(["SAS", "ASS"]))
def test_arrays_round_trip(save, n_states, n_actions, seed, layout):
    rng = np.random.default_rng(seed)
    p, r = rng.dirichlet(np.ones(n_states), (n_states, n_actions)), rng.normal(size=(n_states, n_actions))
    path = save("mdp.npz", numpy_file(np.savez_compressed, P=p if layout == "SAS" else p.swapaxes(0, 1), R=r))
    read = [(s, a, t, chance, reward) for s, a, chance, t, reward, _ in read_mdp(path, layout=layout)]
    assert np.allclose(
        read, [(*cell, p[cell], r[cell[:2]]) for cell in np.ndindex(p.shape)], rtol=1e-15, atol=0
    )


@given(STEPS, DIALECTS)
def test_q_tables_round_trip(save, steps, dialect):
    mdp = read_mdp(save("log.jsonl", json_lines(steps)))
    best = solve(mdp, 0.5)
    write_csv(solution_rows(best), path := save("long.csv", b""))
    assert np.array_equal(read_q(path, mdp)[best.available], best.q[best.available])
    q = np.arange(best.q.size).reshape(best.q.shape) / 4
    wide = [
        ["state", *best.actions],
        *([state, *row] for state, row in zip(best.states, q.tolist(), strict=True)),
    ]
    assert np.array_equal(read_q(save("wide.csv", delimited(wide, dialect)), mdp), q)
    assert np.array_equal(read_q(save("q.npy", numpy_file(np.save, q)), mdp), q)


SOUND_STEPS = [(0, "up", 0.5, 1, False), (1, "up", -2.0, 0, False), (1, "down", 1.0, 2, True)]
SOUND = {
    "log.csv": delimited([NAMES, *SOUND_STEPS], (",", "\n", "utf-8", False)),
    "log.txt": delimited([NAMES, *SOUND_STEPS], (";", "\r\n", "utf-16", True)),
    "log.jsonl": json_lines(SOUND_STEPS),
    "log.npz": numpy_file(np.savez, **dict(zip(NAMES, zip(*SOUND_STEPS, strict=True), strict=True))),
    "table.csv": b"s,a,sp,p,r\n0,0,0,1/4,1\n0,0,1,0.75,2\n1,0,0,1,0\n",
    "mdp.npz": numpy_file(np.savez_compressed, P=P, R=P[:, :, 0]),
    "q.npy": numpy_file(np.save, P[:, :, 0]),
    "q-bare.csv": b"0.5,1\n2,3\n4,5\n",
    "q-wide.csv": b"state,0,1\n0,0.5,1\n1,2,3\n2,4,5\n",
    "q-long.csv": b"state,action,q\n0,0,0.5\n1,1,2\n",
}


@pytest.mark.parametrize("name", SOUND)
@settings(max_examples=2 * settings().max_examples)
@given(DAMAGE)
def test_damage_gives_a_sound_result_or_our_own_error(save, name, damage):
    content = SOUND[name]
    for place, cut, junk in damage:
        start = int(place * len(content))
        content = content[:start] + junk + content[start + cut :]
    with suppress(InputError):
        if name.startswith("q"):
            assert read_q(save(name, content), SMALL).shape == (3, 2)
        else:
            assert np.isfinite(solve(read_mdp(save(name, content)), 0.5, exact=True).v.astype(float)).all()
