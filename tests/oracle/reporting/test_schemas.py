"""The JSON Schemas accept what is really sent and written, and reject what is broken."""

import json
import re
from pathlib import Path
from typing import get_args

import pytest
from candidates import catalogue, server
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from mbrl_ref.cli.main import main
from mbrl_ref.formats.protocol import encode
from mbrl_ref.oracle import record
from mbrl_ref.oracle.execution.client import CandidateClient, Exchange
from mbrl_ref.oracle.execution.program import ProgramClient
from mbrl_ref.oracle.options import ALIASES, Algorithm, Departure, Options
from mbrl_ref.oracle.reporting.builder import build_report
from mbrl_ref.oracle.reporting.findings import Area, Finding
from mbrl_ref.oracle.reporting.report import Report, Verdict, reports_to_json
from mbrl_ref.oracle.suites.registry import SUITES

ROOT = Path(__file__).parents[3]
RECORDED = sorted((ROOT / "tests" / "oracle" / "suites" / "recorded").glob("*.jsonl"))
SCHEMAS = {file.name: json.loads(file.read_bytes()) for file in (ROOT / "specs" / "schemas").glob("*.json")}
REGISTRY = Registry().with_resources((name, Resource.from_contents(s)) for name, s in SCHEMAS.items()).crawl()
IN_JAVASCRIPT = {
    "dyna-q": ("planning_sample", "state-then-action"),
    "prioritized-sweeping": ("requeue", "keep-higher"),
}


def complaints(instance, schema, part=""):
    reference = {"$ref": f"{schema}.schema.json" + (part and f"#/$defs/{part}")}
    errors = Draft202012Validator(reference, registry=REGISTRY).iter_errors(instance)
    return [f"{error.json_path}: {error.message}" for error in errors]


def sample(items, form, most=4):
    """A few of each form, from first to last: validating is far slower than checking."""
    groups = {}
    for item in items:
        groups.setdefault(form(item), []).append(item)
    return [item for group in groups.values() for item in group[:: -(-len(group) // most)]]


def form_of(message):
    return (message.get("op"), *((name, type(value)) for name, value in message.items()))


class RecordingClient(CandidateClient):
    def __init__(self, send_requests):
        super().__init__(timeout=10)
        self._send_requests = send_requests
        self.exchanges = []

    def send_requests(self, requests):
        replies, error = self._send_requests(requests)
        self.exchanges += zip([request.to_message() for request in requests], replies, strict=False)
        return Exchange(replies, error)


def assert_a_valid_check(send_requests, algorithm, options):
    candidate = RecordingClient(send_requests)
    result = build_report(SUITES[algorithm]().run(candidate, algorithm, options))
    assert result.verdict == "conforms", result
    assert not complaints(json.loads(encode(reports_to_json([result]))), "report")
    assert candidate.exchanges
    for request, reply in sample(candidate.exchanges, lambda exchange: tuple(map(form_of, exchange))):
        assert not complaints(json.loads(encode(request)), "request"), request
        has_no_table = algorithm == "model" and request["op"] in ("start", "learn")
        assert not complaints(json.loads(encode(reply)), "reply", "" if has_no_table else request["op"])
    return result


@pytest.mark.parametrize("name", SCHEMAS)
def test_each_is_a_schema_named_as_its_file(name):
    Draft202012Validator.check_schema(SCHEMAS[name])
    assert SCHEMAS[name]["$id"] == name


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("algorithm", "tree_policy"),
    [(algorithm, None) for algorithm in SUITES if algorithm not in (*IN_JAVASCRIPT, "q-learning")]
    + [("mcts", name) for name in ("uct", "epsilon-greedy")],
)
def test_the_oracles_requests_and_the_python_servers_replies(algorithm, tree_policy):
    answer = server.Server(algorithm, {}).answer
    assert_a_valid_check(
        lambda requests: ([answer(json.loads(encode(request.to_message()))) for request in requests], None),
        algorithm,
        Options(tree_policy=tree_policy),
    )


@pytest.mark.heavy
@pytest.mark.parametrize("algorithm", IN_JAVASCRIPT)
def test_the_oracles_requests_and_the_javascript_example_which_conforms(algorithm):
    reading, value = IN_JAVASCRIPT[algorithm]
    with ProgramClient(["node", str(ROOT / "examples" / "adapter.js")], Options()) as program:
        result = assert_a_valid_check(program.send_requests, algorithm, Options())
    assert {check.status for check in result.checks} == {"passed"}
    assert result.readings[reading][0] == value


@pytest.mark.parametrize("file", sorted((ROOT / "specs" / "vectors").glob("*.json")), ids=lambda f: f.stem)
def test_vectors(file):
    assert not complaints(json.loads(file.read_bytes()), "vectors")


def test_recorded_traces():
    lines = [json.loads(line) for file in RECORDED for line in file.read_bytes().splitlines()]
    assert lines
    for line in sample(lines, form_of):
        assert not complaints(line, "trace")


def test_what_the_recorder_writes(tmp_path):
    settings = {"planning_updates": 1, "epsilon": 0.1, "alpha": 0.5, "gamma": 0.5}
    own = catalogue.adapter("dyna-q")(n_states=2, n_actions=2, seed=0, **settings)
    own.planned = [(0, 1, 1)]
    with record(tmp_path / "run.jsonl") as recorder:
        agent = recorder.wrap(own, algorithm="dyna-q", q_every=2, **settings)
        for _ in range(2):
            agent.act(0)
            agent.learn(0, 1, 1.0, 1, False)
    lines = [json.loads(line) for line in (tmp_path / "run.jsonl").read_bytes().splitlines()]
    assert any("truncated" in line and "q" not in line for line in lines)
    assert [complaints(line, "trace") for line in lines] == [[]] * 5


START = {"op": "start", "version": 1, "algorithm": "dyna-q", "n_states": 2, "n_actions": 1}
START |= {"planning_updates": 1, "epsilon": 0.1, "alpha": 0.5, "gamma": 0.5, "seed": 0}
LEARN = {"op": "learn", "state": 0, "action": 0, "reward": 1, "next_state": 1, "terminal": True}
MDP = {"n_states": 2, "n_actions": 1, "outcomes": [[0, 0, 1, 1, 0.5, True]]}
SEARCH = {"op": "search", "version": 1, "mdp": MDP, "state": 0, "simulations": 1, "horizon": 1}
SEARCH |= {"gamma": 1, "seed": 0, "tree_policy": "uct", "c": 2}
VECTOR = json.loads((ROOT / "specs" / "vectors" / "dyna-q.json").read_bytes())["vectors"][0]
STEP = VECTOR["steps"][0]
FINDING = Finding(area="runs", line=None, title="it dies", message="", got=float("nan"))
FAILING = Report(algorithm="dyna-q", findings=(FINDING,)).to_json()
GONE = object()


@pytest.mark.parametrize(
    ("verdict", "lines"),
    [
        ("conforms", [START, LEARN | {"q": [[0.75], [0]]}]),
        ("fails", [START, LEARN | {"q": [[0.125], [0]]}]),
        (
            "departs",
            [START | {"algorithm": "prioritized-sweeping", "theta": 0}, LEARN | {"q": [[0.75], [0]]}],
        ),
        ("error", [LEARN]),
    ],
)
def test_the_commands_report_of_each_verdict(verdict, lines, tmp_path, capsys):
    (tmp_path / "run.jsonl").write_bytes(b"".join(map(encode, lines)))
    main(["verify", "--json", str(tmp_path / "run.jsonl")])
    printed = json.loads(capsys.readouterr().out)
    assert printed["reports"][0]["verdict"] == verdict
    assert not complaints(printed, "report")


def test_the_report_schema_describes_every_field_and_name():
    described, finding = (
        SCHEMAS["report.schema.json"]["$defs"][part]["properties"] for part in ("report", "finding")
    )
    assert set(described) == set(FAILING)
    assert set(finding) == set(FAILING["findings"][0])
    assert set(described["algorithm"]["enum"]) == {*get_args(Algorithm), None} - ALIASES.keys()
    assert set(described["verdict"]["enum"]) == set(get_args(Verdict))
    assert set(described["departures"]["items"]["enum"]) == set(get_args(Departure))
    assert set(finding["area"]["enum"]) == set(get_args(Area))


BREAKAGES = [
    ("request", START, [{"op": "stop"}, {"version": 2}, {"alpha": 0}, {"gamma": 1.5}, {"n_states": 0}]),
    ("request", START, [{"seed": GONE}, {"epsilon": GONE}, {"planning_updates": -1}, {"algorithm": "mcts"}]),
    ("request", START, [{"algorithm": a} for a in ("prioritized-sweeping", "dyna-q-plus", "q-planning")]),
    ("request", LEARN, [{"state": -1}, {"action": 0.5}, {"reward": "1"}, {"terminal": 1}, {"op": "plan"}]),
    ("request", SEARCH, [{"c": GONE}, {"tree_policy": "epsilon-greedy"}, {"horizon": GONE}]),
    ("request", SEARCH, [{"mdp": MDP | {"outcomes": [[0, 0, *row]]}} for row in ([1, 1], [2, 1, 0, True])]),
    ("reply learn", {"q": [[0]]}, [{"q": GONE}, {"q": [0]}, {"q": [[None]]}, {"q": [["0"]]}]),
    ("reply plan", {"q": [[0, None]]}, [{"q": GONE}, {"q": None}]),
    ("reply learn", {"unsupported": True}, [{"unsupported": False}]),
    ("reply act", {"error": "TypeError"}, [{"error": None}, {"error": 1}]),
    ("reply act", {"action": 0, "unknown": 0}, [{"action": GONE}, {"action": True}, {"action": -1}]),
    ("reply estimate", {"outcomes": [[1, 1.0, -2]]}, [{"outcomes": [[1, 1.0]]}, {"outcomes": {"1": 1.0}}]),
    ("reply reverse", {"predecessors": []}, [{"predecessors": GONE}, {"predecessors": [[[0, 0], 1]]}]),
    ("reply search", {"action": 0, "values": [1, None]}, [{"action": GONE}, {"visits": [0.5, 0]}]),
    ("trace", START, [{"algorithm": "model"}, {"alpha": GONE}, {"q": 0}, {"error": "TypeError"}]),
    ("trace", LEARN | {"planned": [[0, 0, None]]}, [{"planned": GONE}, {"planned": [[0, 0]]}]),
    ("trace", LEARN | {"q": [[0]]}, [{"truncated": 1}, {"terminal": GONE}]),
    ("trace", {"op": "act", "state": 0, "action": 0}, [{"action": GONE}, {"epsilon": 2}, {"op": "search"}]),
    ("vectors vector", VECTOR, [{"id": "no listing"}, {"fault": GONE}, {"steps": []}, {"tolerance": 0}]),
    ("vectors vector", VECTOR, [{"options": {"model": "counts"}}, {"settings": {"learning_rate": 1}}]),
    ("vectors step", STEP, [{"expect": {}}, {"choices": [0]}, {"input": {"op": "learn"}}]),
    ("vectors choice", STEP["choices"][0], [{"probability": 0}, {"kind": "pop"}, {"value": -1}]),
    ("report report", FAILING, [{"verdict": "conforms"}, {"findings": []}, {"readings": {"ties": "first"}}]),
    ("report finding", FAILING["findings"][0], [{"area": "other"}, {"line": GONE}, {"got": "many"}]),
]  # fmt: skip


@pytest.mark.parametrize(("schema", "sound", "changes"), BREAKAGES, ids=[row[0] for row in BREAKAGES])
def test_one_broken_field_is_rejected(schema, sound, changes):
    assert not complaints(sound, *schema.split())
    for change in changes:
        broken = {name: value for name, value in (sound | change).items() if value is not GONE}
        assert complaints(broken, *schema.split()), change


@pytest.mark.parametrize("page", ["specs/protocol.md", "docs/check-a-port.md"])
def test_the_conversations_in_the_docs(page):
    exchanges = re.findall(r"^> (\{.*)\n< (.*)", (ROOT / page).read_text(encoding="utf-8"), re.MULTILINE)
    assert exchanges
    for request, reply in (map(json.loads, exchange) for exchange in exchanges):
        assert not complaints(request, "request")
        if "version" in request:
            peer = server.Server(request.get("algorithm", "mcts"), {})
        assert json.loads(encode(peer.answer(request))) == reply
