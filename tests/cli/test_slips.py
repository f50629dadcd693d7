"""What the command line does with the slips that new users make."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from mbrl_ref.cli import main as entry
from mbrl_ref.cli.main import parse


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text("answer = 42\n")
    Path("port.js").write_text("// It's a port.\n")
    Path("work.ipynb").write_text('{"cells": []}')
    Path("folder").mkdir()


def command(line):
    try:
        return entry.main(line.split())
    except SystemExit as stop:
        return stop.code


@pytest.mark.parametrize("start", ["check other.py", "verify run.jsonl", "grade folder", "demo"])
def test_junit_never_replaces_a_file_that_is_no_report(start, capsys):
    assert command(f"{start} --junit mine.py") == 2
    assert "would overwrite 'mine.py'" in capsys.readouterr().err
    assert Path("mine.py").read_text() == "answer = 42\n"


def test_junit_replaces_an_earlier_report_of_any_name():
    for trace in ("first.jsonl", "second.jsonl"):
        command(f"verify {trace} --junit report")
        assert ElementTree.parse("report").getroot()[0].get("name") == trace
    assert parse(["demo", "--junit", os.devnull]).junit == Path(os.devnull)


@pytest.mark.parametrize(
    ("line", "code", "advice"),
    [
        ("", 2, "Start with: mbrl-ref demo"),
        ("help", 0, "Start with: mbrl-ref demo"),
        ("help solve", 0, "--similar-labels"),
        ("check mine.py --algoritm dyna-q", 2, "--algoritm dyna-q\nSee mbrl-ref check --help"),
        ("check mine.py --junit nowhere/out.xml", 2, "a writable folder that exists"),
        ("check mine.py::Agent", 2, "mine.py defines no class or function Agent"),
        ("check port.js --algorithm dyna-q", 2, "--algorithm A -- COMMAND"),
        ("check work.ipynb", 2, "no agent"),
        ("check folder", 2, "mbrl-ref grade"),
        ("run maze.txt", 2, "error: maze.txt: No such file"),
        ("solve blocking-maze --gamma 0.5 -o q.csv", 0, "--option phase=1"),
    ],
)
def test_a_slip_gets_advice(line, code, advice, capsys):
    assert command(line) == code
    assert advice in "".join(capsys.readouterr())


def test_the_second_phase_of_the_blocking_maze_is_16_steps_long(capsys):
    assert command("solve blocking-maze --gamma 1/2 --exact --option phase=1 --json") == 0
    assert json.loads(capsys.readouterr().out)["v"][48] == f"1/{2**15}"


def test_names_take_hyphens_or_underscores():
    args = parse(["check", "a.py", "--allow", "direct_update", "--require", "planning-sample=by-visits"])
    assert (args.allow, args.require) == (["direct-update"], [("planning_sample", "by-visits")])


@pytest.mark.parametrize("start", ["explain", "run dyna-maze"])
@pytest.mark.parametrize(
    ("text", "value"), [("direct-update", True), ("direct_update=true", True), ("direct-update=False", False)]
)
def test_explain_and_run_spell_a_departure_alike(start, text, value):
    assert parse([*start.split(), "--reading", text]).reading == [("direct_update", value)]


def test_ctrl_c_while_a_command_is_imported(monkeypatch, capsys):
    def interrupted(name):
        raise KeyboardInterrupt

    monkeypatch.setattr(entry, "import_module", interrupted)
    assert (command("demo"), capsys.readouterr().err) == (130, "mbrl-ref: interrupted\n")


def test_a_reader_that_left_before_a_short_output_causes_no_noise(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        words = [sys.executable, "-m", "mbrl_ref", "explain"]
        done = subprocess.run(words, stdout=pipe, stderr=subprocess.PIPE, timeout=60)
    assert (done.returncode, done.stderr) == (141, b"")
