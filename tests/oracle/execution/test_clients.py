"""A candidate gets a verdict whatever it does, and never takes the checker down."""

import json
import sys
import time
from pathlib import Path

import psutil
import pytest
from candidates import catalogue

from mbrl_ref.oracle import check, check_command, check_file

SERVER = str(Path(catalogue.__file__).with_name("server.py"))


def course_file_with(folder, statement, prologue=""):
    """A sound course file whose DynaAgent also runs `statement` after each update."""
    path = catalogue.course_file(folder)
    extra = f"""
import os, subprocess, sys, time
class DynaAgent(DynaAgent):
    def update(self, *step):
        super().update(*step)
        {statement}
{prologue}
"""
    path.write_text(path.read_text() + extra)
    return path


@pytest.mark.parametrize(
    ("statement", "evidence"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("sys.exit(0)", "SystemExit"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("input()", "EOFError"),
        ("os._exit(3)", "exited with code 3"),
        ("os.abort()", "was killed"),
        ("while True: pass", "No reply within"),
        ("self.Q_sa[0, 1] = float('nan')", "Q(0,1) is nan"),
        ("self.Q_sa = self.Q_sa.T", "shape"),
        ("self.Q_sa = None", "shape"),
        pytest.param(
            "self.hoard = bytearray(2**32)",
            "MemoryError",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="memory is limited on Linux"),
        ),
    ],
)
@pytest.mark.heavy
def test_a_course_agent_that_breaks_fails_in_runs(tmp_path, statement, evidence):
    [report] = check_file(course_file_with(tmp_path, statement), "DynaAgent", timeout=2)
    assert (report.verdict, report.findings[0].area) == ("fails", "runs")
    assert evidence in report.findings[0].message
    assert len(report.findings[0].history) == 1


@pytest.mark.heavy
def test_printing_and_writing_do_no_harm_and_nothing_is_left_behind(tmp_path, capfd):
    marker = f"import time; time.sleep(60)  # {tmp_path}"
    prologue = (
        f"open('plot.png', 'w'); subprocess.Popen([sys.executable, '-c', {marker!r}], start_new_session=True)"
    )
    path = course_file_with(tmp_path, "print('{}'); os.write(1, b'noise')", prologue)
    assert [report.verdict for report in check_file(path)] == ["conforms", "conforms"]
    assert capfd.readouterr() == ("", "")
    assert list(tmp_path.iterdir()) == [path]
    time.sleep(0.1)
    assert not [one for one in psutil.process_iter(["cmdline"]) if marker in (one.info["cmdline"] or ())]


@pytest.mark.heavy
def test_a_hang_in_one_class_spares_the_other(tmp_path):
    reports = check_file(course_file_with(tmp_path, "__import__('threading').Event().wait(99)"), timeout=2)
    assert [report.verdict for report in reports] == ["fails", "conforms"]
    assert {one.status for one in reports[0].checks} == {"failed", "not-checked"}


@pytest.mark.heavy
def test_an_experiment_on_import_is_left_out(tmp_path):
    [report] = check_file(
        course_file_with(tmp_path, "pass", "while True: time.sleep(99)"), "DynaAgent", timeout=2
    )
    assert report.verdict == "conforms"


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("switches", "area"), [({"model": "last-outcome"}, "model"), ({"initial_q": 1.5}, "runs")]
)
def test_a_course_file_must_count_and_start_from_zero(tmp_path, switches, area):
    assert [
        report.findings[0].area for report in check_file(catalogue.course_file(tmp_path, **switches))
    ] == [area] * 2


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("from no_such_module import DynaAgent", "No module named 'no_such_module'"),
        ("def broken(:", "SyntaxError"),
        ("class DynaAgent: raise SystemExit", "SystemExit"),
        ("import os; os._exit(0)", "ended the process"),
        ("class QLearner: pass", "class Adapter:"),
        ("class DynaAgent:\n def __init__(self, env): pass\n def update(self): pass", "class Adapter:"),
        (
            "class DynaAgent:\n def __init__(self, *a): pass\n def update(self, s, a): pass",
            "class Adapter:",
        ),
        ("def adapter(**settings): pass", "--algorithm"),
    ],
)
def test_a_file_that_cannot_be_checked_is_an_error(tmp_path, source, cause):
    path = tmp_path / "MBRLAgents.py"
    path.write_text(source)
    [report] = check_file(path)
    assert (report.verdict, report.exit_code) == ("error", 2)
    assert cause in report.error


def spin():
    while True:
        pass


@pytest.mark.parametrize(
    ("misdeed", "evidence"),
    [(sys.exit, "SystemExit"), (spin, "No reply within"), (lambda: time.sleep(5), "No reply within")],
)
def test_an_adapter_in_process_that_exits_or_hangs_fails(misdeed, evidence, capsys):
    class Adapter:
        def __init__(self, n_states, n_actions):
            self.q = [[0.0] * n_actions] * n_states

        def learn(self, *step):
            print("learning")
            misdeed()

    report = check(Adapter, "dyna-q", timeout=0.3)
    assert evidence in report.findings[0].message
    assert capsys.readouterr().out == ""


@pytest.mark.heavy
def test_an_agent_that_does_not_act_is_not_passed_on_acting():
    class Silent:
        def __init__(self, **settings):
            agent = catalogue.adapter("dyna-q")(**settings)
            self.learn, self.q = agent.learn, agent.q

    report = check(Silent, "dyna-q")
    assert report.verdict == "conforms"
    assert [one.name for one in report.checks if one.status == "not-checked"] == ["acting"]
    assert "ties" not in report.readings


FIRST_REPLY = "import sys, json; r = json.loads(input()); print(json.dumps({'q': [[0] * r['n_actions']] * r['n_states']}), flush=True); input(); "  # noqa: E501


@pytest.mark.parametrize(
    ("code", "verdict", "evidence"),
    [
        ("import sys; sys.exit('no config')", "error", ["never replied", '"op":"start"', "no config"]),
        (FIRST_REPLY + "sys.exit('boom')", "fails", ["exited with code 1", '"op":"act"', "boom"]),
        (
            FIRST_REPLY + "print('why', file=sys.stderr); print('\\x1b[2Jdebug', flush=True); input()",
            "error",
            ["not JSON", "debug", '"op":"act"', "why"],
        ),
        ("input(); print('[' * 10**5, flush=True); input()", "error", ["nested too deeply"]),
        ("input(); print('x' * 2**27, flush=True); input()", "error", ["64 MiB"]),
        ("while input(): print('{\"unsupported\": true}', flush=True)", "error", ["does not support"]),
    ],
)
def test_a_program_that_breaks_the_protocol(code, verdict, evidence):
    report = check_command([sys.executable, "-S", "-c", code], "dyna-q")
    assert report.verdict == verdict
    assert all(text in str(report) for text in evidence), str(report)
    assert "\x1b" not in str(report)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("algorithm", "switches", "areas"),
    [
        ("dyna-q", {"dtype": "float32", "fixed_seed": True}, []),
        ("prioritized-sweeping", {"requeue": "keep-all"}, []),
        ("dyna-q-plus", {}, []),
        pytest.param("dyna-q", {"fault": "uniform-successor"}, ["model"], marks=pytest.mark.exhaustive),
        ("prioritized-sweeping", {"fault": "priority-without-abs"}, ["priority"]),
        pytest.param(
            "dyna-q-plus", {"fault": "clock-restarts-each-episode"}, ["bonus"], marks=pytest.mark.exhaustive
        ),
    ],
)
def test_verdicts_over_the_protocol(algorithm, switches, areas):
    report = check_command([sys.executable, SERVER, algorithm, json.dumps(switches)], algorithm)
    assert report.verdict == ("fails" if areas else "conforms")
    assert [finding.area for finding in report.findings[:1]] == areas
