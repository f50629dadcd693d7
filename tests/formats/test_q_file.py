import numpy as np
import pytest

from mbrl_ref import MDP, InputError
from mbrl_ref.formats import read_mdp_file, read_q

ROWS = [(s, a, 1, 0, 0, True) for s in range(3) for a in range(2)]
NUMBERED = MDP.from_outcomes(ROWS)
NAMED = MDP.from_outcomes(ROWS, state_labels=["hall", "=attic", "cellar"], action_labels=["up", "down"])
Q = [[0, 1], [2.5, -3], [4, 5]]


def read(tmp_path, content, source):
    if isinstance(content, str):
        (path := tmp_path / "q.csv").write_text(content)
    else:
        np.save(path := tmp_path / "q.npy", content)
    return read_q(path, source).tolist()


@pytest.mark.parametrize(
    ("mdp", "content"),
    [
        (NUMBERED, np.array(Q, dtype=np.float32)),
        (NUMBERED, "0,1\n2.5,-3\n4,5\n"),
        (NUMBERED, "0.0e+00 1.0e+00\n2.5e+00 -3.0e+00\n4.0e+00 5.0e+00\n"),
        (NUMBERED, "My Q table\n\n0;1\r\n2,5;-3\r\n4;5\r\n"),
        (NUMBERED, "0,1\n0,1\n2.5,-3\n4,5\n"),
        (NUMBERED, ",0,1\n2,4,5\n0,0,1\n1,2.5,-3\n"),
        (NUMBERED, "State,a0,a1\n0,0,1\n1,2.5,-3\n2,4,5\n"),
        (NUMBERED, "left,right\n0,1\n2.5,-3\n4,5\n"),
        (NUMBERED, "s,a,Q\n2,1,5\n2,0,4\n1,1,-3\n1,0,2.5\n0,1,1\n0.0,0,0\n"),
        (NAMED, "DOWN,note,Up,state\n5,x,4,cellar\n1,y,0,Hall\n-3,z,2.5,'=attic\n"),
        (NAMED, '"up" "down"\n"hall" 0 1\n"=attic" 2.5 -3\n"cellar" 4 5\n'),
        (NAMED, "cellar,4,5\nhall,0,1\n=attic,2.5,-3\n"),
    ],
)
def test_every_form_gives_the_same_table(tmp_path, mdp, content):
    assert read(tmp_path, content, mdp) == Q


@pytest.mark.parametrize(
    ("mdp", "content", "cause"),
    [
        (NUMBERED, np.zeros((2, 3)), "2 rows without labels, for 3 states"),
        (NUMBERED, np.zeros((4, 2)), "4 rows without labels"),
        (NUMBERED, np.zeros(6), "a row for each state"),
        (NUMBERED, np.array([{}]), "plain arrays"),
        (NUMBERED, "0,0,1\n1,2.5,-3\n2,4,5\n", "3 columns without labels"),
        (NUMBERED, ",0,1\n1,0,1\n2,2.5,-3\n3,4,5\n", "row 4, .*'3' is not one of the MDP's states"),
        (NUMBERED, "0,1\n2.5\n4,5\n", "row 2 has 1 cells"),
        (NUMBERED, "0,1\n2.5,x\n4,5\n", "row 2, column '2': 'x'"),
        (NUMBERED, "s,a,q\n0,0,1\n0,0,2\n", "state 0, action 0 occurs twice"),
        (NAMED, "left,right\n0,1\n2.5,-3\n4,5\n", "names none of the actions"),
        (NAMED, "up,down\n", "no rows of numbers"),
    ],
)
def test_a_table_that_does_not_line_up_is_refused(tmp_path, mdp, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content, mdp)


def test_a_table_may_cover_more_than_a_log_saw(tmp_path):
    table = np.arange(12).reshape(4, 3)
    (log := tmp_path / "log.csv").write_text("s,a,r,sp\n0,1,0,2\n2,0,0,0\n")
    assert read(tmp_path, table, read_mdp_file(log)) == [[0, 1], [6, 7]]
    log.write_text("s,a,r,sp\n1,1,0,2\n2,2,0,1\n")
    with pytest.raises(InputError, match="without labels"):  # Is its first row state 0 or state 1?
        read(tmp_path, table, read_mdp_file(log))
