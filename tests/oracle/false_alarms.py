"""Checks sound work under many seeds, outside CI: python tests/oracle/false_alarms.py [CHECKS [ALGORITHM ...]]

Each check has its own seed and its own random combination of readings.
"""

import random
import sys
from collections import Counter
from pathlib import Path

from mbrl_ref.oracle import check

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])
    from candidates import catalogue

    algorithms = sys.argv[2:] or ["dyna-q", "prioritized-sweeping"] * 2 + ["dyna-q-plus"]
    sound = {algorithm: catalogue.all_sound(algorithm) for algorithm in algorithms}
    verdicts = Counter()
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 250):
        algorithm = algorithms[seed % len(algorithms)]
        switches = random.Random(seed).choice(sound[algorithm])
        adapter = catalogue.adapter(algorithm, **switches)
        report = check(adapter, algorithm, seed=seed, tree_policy=switches.get("tree_policy"))
        verdicts[algorithm, report.verdict] += 1
        if report.verdict != "conforms":
            print(switches, report, sep="\n", flush=True)
    print(dict(verdicts))
    sys.exit(any(verdict != "conforms" for _, verdict in verdicts))
