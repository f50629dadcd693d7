"""Exports in each platform's layout, for generated names: no student is lost, merged or given another's file."""

import random
import re
import shutil
import uuid

import pytest
from oracle.grading.test_submissions import A, found, zipped

from mbrl_ref.oracle.grading import staging
from mbrl_ref.oracle.grading.course import Course
from mbrl_ref.oracle.grading.submissions import find_submissions

WORDS = ["jan", "smit", "anna", "weber", "j", "k", "van", "li", "zoë"]
FILE_NAMES = ["Helper.py", "report.pdf", "2026_report.pdf", "my plot 1.png", "Makefile", "12_34_data.csv"]
BRIGHTSPACE_TIMES = [
    "Apr {}, 2026 926 PM",
    "{} April, 2026 926 PM",
    "{} Apr 2026 2126",
    "April {}, 2026 1001 AM",
]


def create_student(rng, index):
    first, last = rng.choices(WORDS, k=2)
    return {
        "first": first,
        "last": last,
        "login": "_".join([*rng.choices(WORDS, k=rng.randrange(3)), f"u{index}", *rng.choices(WORDS, k=1)]),
        "id": 40_000 + index,
        "late": rng.random() < 0.3,
        "group": rng.choice(["", "", f"_{rng.randrange(3)}", "_b"]),
        "time": rng.choice(BRIGHTSPACE_TIMES),
    }


def format_canvas_suffix(file, rng):
    suffix = rng.choice(["", "-2", f"-{uuid.UUID(int=rng.getrandbits(128))}"])
    return f"{rng.randrange(10**6, 10**7)}_{file.replace('.py', f'{suffix}.py')}"


# Each returns the path of a file in an export. Only Blackboard and Brightspace keep earlier attempts.
LAYOUTS = {
    "blackboard": lambda s, file, day, _: f"Lab_3_{s['login']}_attempt_2026-04-0{day}-10-00-00_{file}",
    "brightspace": lambda s, file, day, _: (
        f"{s['id']}-77 - {s['first']} {s['last']} - {s['time'].format(day)}/{file}"
    ),
    "canvas": lambda s, file, _, rng: (
        f"{s['last']}{s['group']}{'_LATE' * s['late']}_{s['id']}_{format_canvas_suffix(file, rng)}"
    ),
    "canvas-anonymous": lambda s, file, _, rng: (
        f"{'LATE_' * s['late']}anon_x{s['id']}_{format_canvas_suffix(file, rng)}"
    ),
    "gradescope": lambda s, file, *_: f"export/submission_{s['id']}/{file}",
    "ilias": lambda s, file, *_: (
        f"A3/Abgaben/{s['last']}_{s['first']}_{s['login']}_{s['id']}/{'Verspaetete Abgabe - ' * s['late']}{file}"
    ),
    "moodle": lambda s, file, *_: f"{s['first']} {s['last']}_{s['id']}_assignsubmission_file/{file}",
    "directories": lambda s, file, *_: f"{s['login']}/{file}",
}


def divide_export(directory, files):
    for name, text in files.items():
        path = directory / "export" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    staging_notes = staging.stage(directory / "export", directory / "copy", A)
    return find_submissions(directory / "copy", staging_notes, Course())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_row_has_exactly_one_students_current_files(tmp_path, layout):
    for seed in range(25):
        rng, files, expected = random.Random(seed), {}, []
        for index in range(rng.randrange(2, 8)):
            student = create_student(rng, index)
            names = [A] * (index < 2 or rng.random() < 0.8) + rng.sample(FILE_NAMES, rng.randrange(1, 4))
            files |= {LAYOUTS[layout](student, name, 2, rng): f"{index} {name}" for name in names}
            is_resubmitted = layout in ("blackboard", "brightspace") and A in names and rng.random() < 0.5
            if is_resubmitted:
                files[LAYOUTS[layout](student, A, 1, rng)] = f"{index} superseded"
            agent_text = f"{index} {A}" if A in names else None
            expected.append(({f"{index} {name}" for name in names}, agent_text, is_resubmitted))

        submissions, _ = divide_export(tmp_path / str(seed), files)

        actual = [
            (
                {file.read_text() for file in row.list_files()},
                row.agent_file and (row.path / row.agent_file).read_text(),
                any("superseded" in note for note in row.notes),
            )
            for row in submissions
        ]
        assert sorted(actual, key=lambda row: min(row[0])) == expected, (seed, files)
        assert len({row.name for row in submissions}) == len(expected)
        ids = [row.id for row in submissions if row.id]
        assert len(set(ids)) == len(ids)


def test_each_file_of_an_irregular_export_is_in_one_row_or_in_the_notes(tmp_path):
    for seed in range(150):
        rng, files = random.Random(seed), {}
        for index in range(rng.randrange(2, 10)):
            name, file = (
                "_".join(rng.choices(WORDS[:3], k=rng.randrange(1, 3))),
                rng.choice([A, A, *FILE_NAMES]),
            )
            forms = [f"{name}_{file}", f"{name}/{file}", f"{name}/old/{file}", file]
            forms.append(LAYOUTS[rng.choice(list(LAYOUTS))](create_student(rng, index), file, 2, rng))
            files[rng.choice(forms)] = str(index)
        submissions, notes = divide_export(tmp_path / str(seed), files)
        texts = [file.read_text() for row in submissions for file in row.list_files()]
        for name, text in files.items():
            is_listed = any(re.search(f"[:,] {re.escape(name)}[,.]", note) for note in notes)
            assert texts.count(text) + is_listed == 1, (seed, name, files)


@pytest.mark.parametrize(
    ("files", "expected_ids"),
    [
        (
            {f"A3_{name}_attempt_2026-04-01-10-00-00_{A}": "" for name in ("j_smith", "k_smith")},
            ["j_smith", "k_smith"],
        ),
        (
            {
                f"A3_j_{name}_attempt_2026-04-01-10-00-00.txt": f"Name: J (j_{name})\n"
                for name in ("doe", "poe")
            },
            ["j_doe", "j_poe"],
        ),
        (
            {f"Weber_Anna_anna_weber_71/{A}": "", f"Weber_Max_max_weber_72/{A}": ""},
            ["anna_weber", "max_weber"],
        ),
        ({f"team_1_501_9001_{A}": "", f"team_2_502_9002_{A}": ""}, ["501", "502"]),
        ({f"al_501_9001_7_{A}": "", "bo_502_text.html": ""}, ["501", "502"]),
    ],
)
def test_ids_are_the_platforms(tmp_path, files, expected_ids):
    assert [row.id for row in divide_export(tmp_path, files)[0]] == expected_ids


def test_a_shared_name_prefix_does_not_merge_students(tmp_path):
    files = {
        f"ann_{A}": b"",
        f"jan_{A}": b"import my_helper",
        "jan_my_helper.py": b"",
        "jan_smit_MBRLAgent.py": b"class DynaAgent: pass",
        "ann_berg_report.pdf": b"",
        "van_dam_report.pdf": b"",
        "van_eck_report.pdf": b"",
    }
    rows, notes = found(tmp_path, files)
    assert rows == {"ann": A, "jan": A, "jan_smit": "MBRLAgent.py", "van_dam": None, "van_eck": None}
    assert "ann_berg_report.pdf" in notes and "my_helper" not in notes


def test_a_template_beside_the_uploads_does_not_hide_them(tmp_path):
    assert found(tmp_path / "1", [A, f"al_11_900_{A}", f"bo_12_901_{A}"])[0] == {
        "copy": A,
        "al_11": A,
        "bo_12": A,
    }
    assert found(tmp_path / "2", [A, "al/a.py", "bo/r.pdf"])[0] == {"copy": A, "al": None, "bo": None}


@pytest.mark.parametrize("export", [{f"al/{A}": b"code"}, {f"al_11_900_{A}": b"code"}])
def test_a_partly_copied_file_is_not_graded(tmp_path, monkeypatch, export):
    def copy_partly(source, target):
        target.write_bytes(source.read_bytes()[:2])
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(shutil, "copyfile", copy_partly)
    rows, notes = found(tmp_path, export)
    assert list(rows.values()) == [None]
    assert "Input/output error" in notes


def test_an_earlier_attempt_is_not_graded_in_place_of_an_oversize_one(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "MAX_FILE_MB", 1)
    attempt = "A3_{}_attempt_2026-04-0{}-10-00-00_{}".format
    files = {
        attempt("al", 1, A): b"",
        attempt("al", 2, A): bytes(2**21),
        attempt("bo", 1, "x.zip"): zipped({A: ""}),
    }
    assert found(tmp_path, files)[0] == {"al": None, "bo": f"x.zip/{A}"}
