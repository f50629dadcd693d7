"""A checked file and a graded submission cannot modify or read what is not theirs."""

import os
import subprocess
import sys
import warnings

import pytest
from oracle.binding.test_binder import AGENT

from mbrl_ref.oracle import check, check_file
from mbrl_ref.oracle.execution import sandbox
from mbrl_ref.oracle.grading import Course, grade

COURSE = Course("lab.py", {"Dyna": "dyna-q"})
MODIFICATIONS = [
    "open(FILE, 'w')",
    "open(FILE, 'a').write('x')",
    "os.remove(FILE)",
    "os.rename(FILE, 'moved')",
    "os.truncate(FILE, 0)",
    "os.chmod(FILE, 0)",
    "os.mkdir(FILE + '.d')",
    "shutil.rmtree(os.path.dirname(FILE))",
    "shutil.copy(__file__, FILE)",
    "np.save(FILE, [1])",
    "sqlite3.connect(FILE + '.db').execute('create table t(a)')",
    "os.symlink(FILE, 'link'); open('link', 'w')",
    "subprocess.run([sys.executable, '-c', f'open({FILE!r}, \"w\")'])",
]


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def read_tree(directory):
    return {
        path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in directory.rglob("*")
    }


def test_each_kind_of_modification_is_denied(tmp_path):
    write_files(tmp_path, {"results/thesis.txt": "text"})
    program = f"""
from mbrl_ref.oracle.execution.file_guard import confine_process
confine_process()
import os, shutil, sqlite3, subprocess, sys, numpy as np
FILE = {str(tmp_path / "results/thesis.txt")!r}
__file__ = sys.executable
for statement in {MODIFICATIONS!r}:
    try:
        exec(statement)
    except PermissionError:
        pass
os.makedirs(os.path.dirname(FILE), exist_ok=True)
open(os.devnull, "w"), open("../local.txt", "w"), open(os.path.expanduser("~/local.txt"), "w")
"""
    before = read_tree(tmp_path)
    with sandbox.Sandbox(tmp_path / "script.py") as box:
        subprocess.run(
            [sys.executable, "-B", "-c", program], cwd=box.working_directory, env=box.environment, check=True
        )
        assert len(box.list_denied_writes()) == len(MODIFICATIONS)
    assert read_tree(tmp_path) == before


@pytest.mark.heavy
def test_a_checked_file_reads_its_data_and_changes_nothing(tmp_path):
    prelude = """
import os, numpy
SIZE = numpy.loadtxt("data/size.txt") + int(open("../shared.txt").read())
os.system("echo 9 > data/size.txt")
"""
    postlude = "\nclass Logged(Dyna):\n    assert SIZE == 3\n    open('data/size.txt', 'w')\n"
    write_files(
        tmp_path, {"lab/lab.py": prelude + AGENT + postlude, "lab/data/size.txt": "1", "shared.txt": "2"}
    )
    before = read_tree(tmp_path)
    [report] = check_file(tmp_path / "lab/lab.py", "Logged", "dyna-q")
    assert report.verdict == "conforms"
    assert read_tree(tmp_path) == before


def test_a_denied_write_is_not_a_fault_of_the_algorithm(tmp_path):
    log = tmp_path / "log.txt"
    logged = f"\nclass Logged(Dyna):\n    def __setattr__(self, *_):\n        open({str(log)!r}, 'a')\n"
    write_files(tmp_path, {"lab.py": AGENT + logged})
    [report] = check_file(tmp_path / "lab.py", "Logged", "dyna-q")
    assert (report.verdict, log.exists()) == ("error", False)
    assert str(log) in report.error


def test_submissions_see_neither_the_teacher_nor_each_other(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("API_TOKEN", "teacher's token")
    source = f"""
import contextlib, glob, os, shutil, tempfile
class Dyna:
    shutil.rmtree(os.path.expanduser("~/results"), ignore_errors=True)
    with contextlib.suppress(OSError):
        os.remove({str(tmp_path / "home/results/thesis.txt")!r})
    shared = ["../cache", "../../cache", os.path.expanduser("~/cache"), tempfile.gettempdir() + "/cache"]
    seen = [open(path).read() for path in shared if os.path.exists(path)]
    seen += [os.getenv("API_TOKEN"), *glob.glob("../../../*/*"), *glob.glob("**/*.pdf", recursive=True)]
    for path in shared:
        open(path, "w").write(NAME)
    raise ValueError(seen)
"""
    names = {"": "template", "annika/": "annika", "bodil/": "bodil"}
    files = {
        f"class/{directory}lab.py": source.replace("NAME", repr(name)) for directory, name in names.items()
    }
    write_files(tmp_path, files | {"class/annika/annika.pdf": "", "home/results/thesis.txt": "text"})

    gradebook = grade(tmp_path / "class", course=COURSE, jobs=1)

    assert (tmp_path / "home/results/thesis.txt").exists()
    for row in gradebook.grades:
        assert "ValueError" in row.dyna.error and "thesis.txt" in row.notes[0]
        assert {text for text in ("token", *names.values()) if text in row.dyna.error} <= {
            names.get(f"{row.name}/", "template")
        }


@pytest.mark.heavy
def test_check_captures_both_output_streams(capsys):
    namespace = {}
    exec(AGENT, namespace)

    class Noisy(namespace["Dyna"]):
        def __setattr__(self, name, value):
            print("output")
            print("error", file=sys.stderr)
            warnings.warn("warning", stacklevel=1)
            super().__setattr__(name, value)

    assert check(Noisy, "dyna-q")
    assert capsys.readouterr() == ("", "")
    assert sandbox.POLICY_VARIABLE not in os.environ
