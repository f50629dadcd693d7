import json
import math
import zipfile
from fractions import Fraction as F

import numpy as np
import pytest

import mbrl_ref as mb
from mbrl_ref import MDP, InputError, LimitError, solve
from mbrl_ref.formats import LogFacts, files, read_mdp, read_mdp_file

LOG = "state,action,reward,next_state,done\n0,0,0.5,1,False\n1,0,-1.25,0,False\n1,0,4,3,True\n0,1,1,0,False\n"
# At γ = 1/2: V(0) = 2 by its loop, V(1) = (-1.25 + 1 + 4) / 2, and Q(0, 0) = 0.5 + V(1) / 2.
Q = [[F(23, 16), 2], [F(15, 8), -math.inf], [-math.inf, -math.inf]]
HEADER, *BODY = LOG.splitlines()
RECORDS = [dict(zip(HEADER.split(","), json.loads(f"[{row.lower()}]"), strict=True)) for row in BODY]


@pytest.fixture
def save(tmp_path):
    def saved(content, name="data.csv"):
        path = tmp_path / name
        if isinstance(content, dict):
            np.savez(path := tmp_path / "data.npz", **content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return saved


def with_column(name, *cells):
    return "".join(f"{row},{cell}\n" for row, cell in zip(LOG.splitlines(), (name, *cells), strict=True))


ORDINARY = {
    "clean": LOG,
    "semicolons and decimal commas": LOG.replace(",", ";").replace(".", ",").replace(";3;", ";3,0;"),
    "quoted decimal commas": LOG.replace("0.5", '"0,5"').replace("-1.25", '"-1,25"'),
    "tabs": LOG.replace(",", "\t"),
    "aligned with spaces": LOG.replace(",", "   "),
    "byte-order mark": LOG.encode("utf-8-sig"),
    "UTF-16 with Windows line ends": LOG.replace("\n", "\r\n").encode("utf-16"),
    "old line ends": LOG.replace("\n", "\r"),
    "capitals": LOG.upper(),
    "padding": LOG.replace(",", " , "),
    "empty rows": LOG.replace("\n", "\n\n,,,,\n  \n"),
    "trailing separators": LOG.replace("\n", ",,\n"),
    "a title": ('Résumé of the 5" run; state, action\n"open quote\n\n' + LOG).encode("cp1252"),
    "NumPy's savetxt": "# "
    + "\n".join([HEADER, *(",".join(f"{float(x):.18e}" for x in r.values()) for r in RECORDS)]),
    "flags as digits": LOG.replace("False", "0").replace("True", "1.0"),
    "3.0 for 3": LOG.replace("\n1,0", "\n1.0,0.00"),
    "a typographic minus": LOG.replace("-", "−"),
    "short names": LOG.replace(HEADER, "s,a,r,s',terminal"),
    "an unused column": with_column("episode", 1, 1, 1, ""),
    "R's row names": "\n".join([HEADER, *(f'"{n}",{row}' for n, row in enumerate(BODY))]),
    "truncation within done": with_column("truncated", 0, 0, 0, 1).replace("False,1", "True,1"),
    "truncation beside done": with_column("truncated", 0, 0, 1, 1),
    "truncation beside terminated": with_column("truncated", 1, 0, 1, 1).replace("done", "terminated"),
    "JSON Lines": "\n\n".join(map(json.dumps, RECORDS)),
    "arrays as columns": {f"{key}s": [record[key] for record in RECORDS] for key in RECORDS[0]},
}


@pytest.mark.parametrize("content", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_files_give_the_clean_answer(save, content):
    file = read_mdp_file(save(content))
    best = solve(file.mdp, 0.5, exact=True)
    assert (best.q.tolist(), best.states, list(best.actions)) == (Q, (0, 1, 3), [0, 1])
    assert file.log == LogFacts(4, "unavailable", 1, (3,))


def test_a_json_array(save):
    assert read_mdp(save(json.dumps(RECORDS, indent=1), "log.json")) == read_mdp(save(LOG))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        ("\n".join(BODY), "header row"),
        (LOG.replace("reward", "payoff"), "--column reward=NAME"),
        (with_column("s", 1, 2, 3, 4), "'state' and 's' could both be the state"),
        (LOG.replace("done", "won"), "--column terminal=won"),
        (with_column("count", 1, 2, 3, 4), "--column count=count"),
        (with_column("prob", 0.5, 0.5, 0.5, 0.5), "sum to 0.5, not 1$"),
        ("s,a,r,sp,prob\n0,0,0,1,0.5\n1,0,0,0,0.5\n0,1,1,2,0.5\n", "sum to 0.5, not 1. If this is a log"),
        (LOG.replace("-1.25", "-1,25"), "row 3 has 6 cells"),
        (LOG.replace("0.5", "0,5"), "row 2 has 6 cells"),
        (LOG.replace("4,3,", "4,"), "row 4 has 4 cells"),
        (LOG.replace("4,3", '"4,3'), "line 5: .*quote"),
        ("title\n\n" + LOG.replace("-1.25", "nan"), "row 5, column 'reward': 'nan'"),
        (LOG.replace("-1.25", ""), "row 3, column 'reward': the empty cell"),
        (LOG.replace("True", "maybe"), "row 4, column 'done': 'maybe'"),
        (LOG.replace("True", "2"), "row 4, column 'done': '2'"),
        (LOG.replace("0.5,1", "0.5,NA"), "row 2, column 'next_state': 'NA' is a missing value"),
        (LOG.replace(",", ";").replace("0.5", "0,5"), "row 2, column 'reward': '0,5'"),
        ("s;a;r;sp\n1;1;1,234;2", "row 2, column 'r': '1,234' .* --decimal"),
        ("s;a;r;sp\n1;1;1.234;2", "row 2, column 'r': '1.234' .* --decimal"),
        ("s,a,r,sp\nA,go,1,b\nB,go,1,A", "'b' may or may not be 'B'"),
        ("s,a,r,sp\n01,go,1,1", "may or may not be '01'"),
        (LOG.encode("utf-16-le"), "NUL"),
        ('{"s": 0, "a": 0, "r": 1, "sp": 1}\n{"s": 1', "line 2 is not JSON"),
        ('{"s": 0, "a": 0, "r": 1, "sp": 1}\n[1]', "row 2 is not a JSON object"),
        (
            '{"s": 0, "a": 0, "r": 1, "sp": 1}\n{"s": 1, "a": 0, "r": 1, "sp": 2, "done": true}',
            "row 1, column 'done'",
        ),
        ({"P": np.ones((2, 2, 2)) / 2, "R": np.ones((2, 2))}, "--layout"),
        ({"P": np.ones((2, 1, 2)) / 2}, "nothing for the reward"),
        ({"P": np.ones((2, 1, 2)), "R": np.ones((2, 1))}, "state 0, action 0: .* sum to 2"),
        ({"s": [0, 1], "a": [0], "r": [0, 0], "sp": [1, 0]}, "'a' must hold 2"),
    ],
)
def test_what_is_ambiguous_or_missing_is_refused_with_its_place(save, content, cause):
    with pytest.raises(InputError, match=f"data.(csv|npz): .*{cause}"):
        read_mdp(save(content))


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ("s;a;r;sp\n1;1;1,234;2", {"decimal": ","}, {1: F(1234, 1000), 2: 0}),
        ("s,a,r,sp\nA,go,1,b\nB,go,2,end", {"similar_labels": "merge"}, {"A": 3, "B": 2, "end": 0}),
        ("s,a,r,sp\nA,go,1,b\nB,go,2,b", {"similar_labels": "distinct"}, {"A": 1, "B": 2, "b": 0}),
        ("Room,a,r,s\n1,1,5,2", {"columns": {"state": "room", "next_state": "s"}}, {1: 5, 2: 0}),
        ("s,a,r,sp,n\n1,1,4,2,1\n1,1,0,2,3", {"columns": {"count": "n"}}, {1: 1, 2: 0}),
        ("s,a,r,sp,p\n1,1,4,2,0.1", {"columns": {"probability": ""}}, {1: 4, 2: 0}),
        ("s,a,r,sp\n1,1,-4,2\n2,2,1,3", {}, {1: -3, 2: 1, 3: 0}),
        ("s,a,r,sp\n1,1,-4,2\n2,2,1,3", {"untried": "zero"}, {1: 0, 2: 1, 3: 0}),
        ("s,a,r,sp,done\n7,0,0.1234567890123456789,,1", {}, {7: F(1234567890123456789, 10**19)}),
        ('"","State","Action","Reward","NextState"\n"1","s10","up",1,"s2"', {}, {"s2": 0, "s10": 1}),
        ("s,a,r,sp\n9007199254740993,0,1,9007199254740992", {}, {2**53: 0, 2**53 + 1: 1}),
        ("s,a,r,sp\n→,0,1,€—", {}, {"€—": 0, "→": 1}),
        ('{"s": [0, 1], "a": "up", "r": 0.1, "sp": [1, 1]}', {}, {"[0, 1]": F(1, 10), "[1, 1]": 0}),
        (
            "idstatefrom,idaction,idstateto,probability,reward\n1,1,1,1/3,1\n1,1,2,2/3,0",
            {},
            {1: F(1, 2), 2: 0},
        ),
    ],
)
def test_values_carry_the_users_labels(save, content, options, values):
    best = solve(read_mdp(save(content), **options), 1, exact=True)
    assert list(zip(best.states, best.v, strict=True)) == list(values.items())


def test_untried_zero_is_the_count_models_mdp(save):
    steps = [
        mb.Transition(*{**record, "next_state": min(record["next_state"], 2)}.values()) for record in RECORDS
    ]
    learned = mb.CountModel(3, 2).observe(steps).to_mdp(untried="zero")
    assert read_mdp(save(LOG.replace(",3,", ",2,")), untried="zero") == learned


def test_a_long_noisy_log(save):
    rewards = [f"{i / 8:.3f}" for i in range(25_000)] + ["0.125"] * 1000
    mdp = read_mdp(save("s,a,r,sp\n" + "".join(f"0,0,{reward},1\n" for reward in rewards)))
    best = solve(mdp, 0.9)
    assert abs(F(best.v[0]) - sum(map(F, rewards)) / len(rewards)) <= best.error_bound


def test_arrays(save):
    p, r = np.random.default_rng(0).dirichlet(np.ones(3), (3, 2)), np.arange(6).reshape(3, 2)
    expected = MDP.from_arrays(p, r, layout="SAS", terminal=[0, 0, 1], start=1)
    rest = {"rewards": r, "terminal": [False, False, True], "start": 1}
    assert read_mdp(save({"P": p, **rest})) == read_mdp(save({"T": p.transpose(1, 0, 2), **rest})) == expected
    with pytest.raises(InputError, match="only to a log"):
        read_mdp(save({"P": p, **rest}), untried="zero")


def test_nothing_is_unpickled(save, tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    with pytest.raises(InputError, match="plain arrays"):
        read_mdp(save({"P": np.array([Marker()]), "R": [0]}))
    assert not (tmp_path / "unpickled").exists()


def test_limits(save, tmp_path, monkeypatch):
    with pytest.raises(LimitError, match="nested"):
        read_mdp(save('{"s": ' + "[" * 10**5))
    with pytest.raises(LimitError, match="pairs"):
        read_mdp(save("s,a,r,sp\n" + "".join(f"{i},{i},0,0\n" for i in range(10_001))))
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "packed.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("P.npy", bytes(20_000))
    for path in (tmp_path / "packed.npz", save(LOG * 200)):
        with pytest.raises(LimitError, match="limit of 10,000"):
            read_mdp(path)


@pytest.mark.parametrize("label", ["1,000", "1.000"])
def test_a_label_with_a_thousands_mark_is_not_merged_with_a_small_one(tmp_path, label):
    (file := tmp_path / "log.csv").write_text(f"s;a;r;sp\n1;0;1;2\n{label};0;5;3\n")
    with pytest.raises(mb.InputError, match=r"row 3, column 's'.*thousands mark"):
        mb.read_mdp(file)
    file.write_text(f"s;a;r;sp\n{label.replace('1', '2')};0;1;1\n{label};0;5;3\n")
    assert mb.read_mdp(file).state_labels == (1, 2, 3)


@pytest.mark.parametrize(
    ("names", "cells", "role"),
    [
        ("T", ("0.9", "0.1"), "probability"),
        ("trans_prob", ("9/10", "1/10"), "probability"),
        ("P(s'|s a)", ("1", "0.5"), "probability"),
        ("done_flag", ("0", "1"), "terminal"),
        ("done,time_limit", ("0,0", "1,1"), "truncated"),
        ("n", ("9", "1"), "count"),
        ("episode,t,epsilon,action_prob", ("0,0,0.1,0.5", "1,1,0.1,0.5"), None),
    ],
)
def test_a_column_that_would_change_the_answer_is_not_overlooked(tmp_path, names, cells, role):
    (file := tmp_path / "log.csv").write_text(f"s,a,r,sp,{names}\n0,0,1,1,{cells[0]}\n0,0,0,2,{cells[1]}\n")
    if role:
        with pytest.raises(InputError, match=f"if so, use --column {role}="):
            read_mdp(file)
    assert solve(read_mdp(file, columns={role: ""} if role else {}), 0.5).v[0] == 0.5


@pytest.mark.parametrize("spelling", ["(0,1)", "(np.int64(0), np.int64(1))"])
def test_two_spellings_of_a_tuple_are_not_taken_for_two_states(tmp_path, spelling):
    (file := tmp_path / "log.csv").write_text(f's,a,r,sp\n"(0, 1)",0,1,"{spelling}"\n')
    with pytest.raises(InputError, match="--similar-labels"):
        read_mdp(file)
    assert solve(read_mdp(file, similar_labels="merge"), 0.5).v.tolist() == [2]


@pytest.mark.parametrize(
    "content",
    [
        "idstatefrom,idaction,idstateto,idoutcome,probability,reward\n"
        "0,0,1,0,0.9,10\n0,0,2,0,0.1,0\n0,0,1,1,0.9,10\n0,0,2,1,0.1,0\n",
        "s,a,sp,p,r\n0,0,0,0.9,1\n0,0,1,0.2,0\n",
        "discount: 0.95\nvalues: reward\nstates: 2\nactions: a\nT: a : 0 : 1 1.0\n",
        "mdp\nmodule coin\n  s : [0..1];\n  [a] s=0 -> 1:(s'=1);\nendmodule\n",
        "2 2 3\n0 0 1 0.5\n0 0 0 0.5\n1 0 1 1\n",
        "state,action,reward,done\n0,0,1,0\n1,0,1,1\n",
        {"observations": [0, 1], "actions": [0, 0], "rewards": [0, 1], "terminals": [0, 1]},
    ],
)
def test_naming_columns_is_not_advised_where_it_cannot_give_the_right_model(save, content):
    with pytest.raises(InputError) as refusal:
        read_mdp(save(content))
    assert "--column" not in str(refusal.value)


def test_one_column_cannot_play_two_roles(save):
    with pytest.raises(InputError, match="column of its own"):
        read_mdp(save("s,a,r\n0,0,1\n"), columns={"state": "s", "next_state": "s"})
