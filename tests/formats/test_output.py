import pytest

from mbrl_ref import InputError
from mbrl_ref.formats.output import spreadsheet_safe, terminal_safe, whole_file


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_file(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_finished_write_follows_links_and_keeps_permissions(tmp_path):
    (real := tmp_path / "real.csv").write_text("old")
    real.chmod(0o600)
    (link := tmp_path / "link.csv").symlink_to(real)
    with whole_file(link) as draft:
        draft.write_text("new")
    assert (real.read_text(), real.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o600, True)


@pytest.mark.parametrize(("name", "cause"), [(".", "is a folder"), ("none/out.csv", "does not exist")])
def test_a_bad_place_is_named(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause), whole_file(tmp_path / name):
        pass


def test_formulas_become_text_and_numbers_stay():
    for cell in ("=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1"):
        assert spreadsheet_safe(cell) == f"'{cell}"
    for cell in ("-1.5e-3", "+2", "a=b", ""):
        assert spreadsheet_safe(cell) == cell


def test_control_characters_are_spelled_out():
    assert terminal_safe("é\x1b[2J\u202e\n") == "é\\x1b[2J\\u202e\\n"
    assert terminal_safe("a\n\tb\r", keep_lines=True) == "a\n\tb\\r"
