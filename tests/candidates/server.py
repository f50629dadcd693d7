"""Any candidate over the line protocol: python server.py ALGORITHM '{"switch": value}'."""

import json
import sys
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from candidates import catalogue

AGENT_FIELDS = "n_states n_actions planning_updates epsilon alpha gamma seed theta kappa"
FIELDS = dict.fromkeys(catalogue.AGENTS, AGENT_FIELDS) | {
    "model": "n_states n_actions seed",
    "q-planning": "n_states n_actions mdp alpha gamma seed",
    "mcts": "mdp state simulations horizon gamma seed c epsilon",
}


def nonzero(row):
    """The (index tuple, share) entries of a dict or a dense array."""
    if isinstance(row, dict):
        return [(key if isinstance(key, tuple) else (key,), float(share)) for key, share in row.items()]
    return [(tuple(index), float(row[tuple(index)])) for index in np.argwhere(row).tolist()]


class Server:
    def __init__(self, algorithm, switches):
        self.algorithm = algorithm
        self.build = catalogue.adapter(algorithm, **switches)
        self.current = None

    def answer(self, request):
        op, current = request["op"], self.current
        if op in ("start", "search"):
            if (request["algorithm"] if op == "start" else "mcts") != self.algorithm:
                return {"unsupported": True}
            names = FIELDS[self.algorithm].split()
            self.current = self.build(**{name: request[name] for name in names if name in request})
            if op == "search":
                return self.current
        elif op == "learn" and hasattr(current, "learn"):
            current.learn(
                *(request[name] for name in ("state", "action", "reward", "next_state", "terminal"))
            )
        elif op == "plan" and hasattr(current, "plan"):
            current.plan(request["updates"])
        elif op == "act" and hasattr(current, "act"):
            return {"action": current.act(request["state"])}
        elif op == "estimate" and hasattr(current, "p"):
            pair = request["state"], request["action"]
            return {"outcomes": [[s, p, float(current.r(*pair, s))] for (s,), p in nonzero(current.p(*pair))]}
        elif op == "reverse" and hasattr(current, "reverse"):
            return {"predecessors": [[*pair, p] for pair, p in nonzero(current.reverse(request["state"]))]}
        else:
            return {"unsupported": True}
        return {"q": self.current.q.tolist()} if hasattr(self.current, "q") else {}


def main(algorithm, switches="{}"):
    server = Server(algorithm, json.loads(switches))
    for line in sys.stdin:
        try:
            reply = server.answer(json.loads(line))
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
