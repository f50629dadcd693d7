"""Loading users' projects and notebooks, and telling this installation's faults from theirs."""

import pytest
from candidates.sources import AGENT, check_source, edit_source, format_notebook

import mbrl_ref as mb
from mbrl_ref.oracle import runnable

CONFIGURED = edit_source(
    AGENT, ("np.zeros((n_states, n_actions))", "np.full((n_states, n_actions), CONFIG['start'])")
)
CONFIG = "CONFIG = {'start': 3.0}\n"
PROJECTS = {
    "relative import": {"pkg/agents/agent.py": f"from ..config import CONFIG\n{CONFIGURED}", "pkg/config.py": CONFIG},
    "name of the package": {"pkg/agent.py": f"from . import CONFIG\n{CONFIGURED}", "pkg/__init__.py": CONFIG},
    "project root": {"src/agents/agent.py": f"from src.config import CONFIG\n{CONFIGURED}", "src/config.py": CONFIG},
    "missing package in a helper": {
        "agent.py": f"from helper import CONFIG\n{CONFIGURED}",
        "helper.py": f"import absent_package\n{CONFIG}while True: pass",
    },
    "call with the configuration": {
        "agent.py": f"CONFIG = {{}}\n{CONFIGURED}\ndef fill(values): values['start'] = 3.0\nfill(CONFIG)"
    },
    "call that sets a global's item": {
        "agent.py": f"CONFIG = {{}}\n{CONFIGURED}\ndef fill(): CONFIG.update(start=3.0)\ndef main(): fill()\nmain()"
    },
    "line magics": {"agent.ipynb": format_notebook("%time CONFIG = {'start': 3.0}\n!echo a \\\n  b", CONFIGURED)},
    "await": {
        "agent.ipynb": format_notebook("import asyncio\nCONFIG = await asyncio.sleep(0, {'start': 3.0})", CONFIGURED)
    },
    "writefile": {"agent.ipynb": format_notebook(f"%%writefile written.py\n{CONFIG}{CONFIGURED}", "import written")},
    "run": {"agent.ipynb": format_notebook("%run config.py\npip install x", CONFIGURED), "config.py": CONFIG},
    "prompts": {"agent.ipynb": format_notebook(">>> CONFIG = {\n...   'start': 3.0}", CONFIGURED)},
}  # fmt: skip


@pytest.mark.parametrize("files", PROJECTS.values(), ids=PROJECTS)
def test_an_agent_gets_the_configuration_that_python_or_ipython_would_give_it(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    result = mb.run(runnable(tmp_path / next(iter(files))), mb.envs.from_text("S.G"), steps=1)
    assert result.agent.q.max(2) == 3.0
    assert sorted(path.name for path in tmp_path.rglob("*.*")) == sorted(
        name.split("/")[-1] for name in files
    )


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("statement", "verdict", "cause"),
    [
        ("import absent_package", "error", "absent_package"),
        ("np.Inf", "error", "np.Inf"),
        ("np.float", "error", "np.float"),
        ("xrange(1)", "error", "xrange"),
        ("random.sample({1}, 1)", "error", "Population"),
        ("np.maxx", "fails", "maxx"),
    ],
)
def test_a_crash_is_an_error_only_if_another_installation_would_avoid_it(tmp_path, statement, verdict, cause):
    edits = (
        ("def update", "def learn"),
        ("def choose_action(self, state):", f"def act(self, state):\n        {statement}"),
    )
    report = check_source(tmp_path, AGENT, *edits, diagnose=False)
    assert (report.verdict, cause in str(report)) == (verdict, True)


@pytest.mark.heavy
def test_a_crash_after_a_failed_statement_is_an_error(tmp_path):
    source = f"CONFIG = {{}}\n{CONFIGURED}\nCONFIG.update(start=float(open('absent.txt').read()))"
    report = check_source(tmp_path, source, ("def update(", "def learn("), name="DynaQ", diagnose=False)
    assert (report.verdict, "absent.txt" in str(report)) == ("error", True)
