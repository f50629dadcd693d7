"""The conventional names of hyperparameters, sizes and the parts of a step."""

import re
from collections.abc import Collection

COUNT = "(n|num|nb|no|number|numberof|numof|total)"
CONVENTIONAL_NAMES = {
    "n_states": f"{COUNT}(states?|obs|observations?)|"
    "(states?|obs|observation)(space)?(size|dim|count|num|n)|ns|"
    "(n|num|grid|maze)?(cols?|columns|width)|(grid|maze|env|world)size",
    "n_actions": f"{COUNT}(actions?|acts?)|actions?(space)?(size|dim|count|num|n)|na",
    "one": "(n|num|grid|maze)?(rows?|height)",
    "grid_shape": "(grid|maze|state|world)shape",
    "config": "(agent)?(config|conf|cfg|params|parameters|info)|args|h(yper)?param(eter)?s|settings|opt(ion)?s",
    "states": "states|statespace|statelist",
    "actions": "actions|actionspace|actionlist|(possible|valid|available|legal|all)actions|actionset",
    "env": "env|environment",
    "alpha": "alpha|lr|alfa|(learning|learn)rate|stepsize",
    "gamma": "gamma|gama|discount(ing)?(factor|rate)?|rewarddecay",
    "epsilon": "eps(ilon)?(start|init|initial)?|(initial|start)epsilon|(exploration|explore|exp)(rate|prob)",
    "planning_updates": f"(?!model$){COUNT}?(max)?(plan|planning|dyna|replay|sim|simulation|simulated|model)"
    "(s|steps?|updates?|iterations?|iters?|times|n|count|num|cycles|loops|rounds)?|nsteps|nupdates|[nk]",
    "theta": "theta|(priority)?(cutoff|threshold|thresh)",
    "kappa": "kappa|(bonus|time)(weight|coef|coeff|coefficient|scale)|explorationbonus",
    "episodes": f"{COUNT}?(max|train|training)?(episodes?|epochs)(count|num)?",
    "steps": "(max|total|num)?(time|episode)?steps(perepisode)?|maxstep|maxt",
    "seed": "(random|rng)?seed|randomstate",
    "rng": "rng|generator",
    "state": "s[0t]?|(cur|curr|current|prev|previous|old|last)?(state|obs|observation)",
    "action": "a[0t]?|act|action",
    "reward": "r[1t]?|rew|reward",
    "next_state": "(next|new)(s|state|obs|observation)|(s|state|obs)(next|prime|new|p|n|2|t1|tp1)|s1|ns|succ|successor",
    "terminal": "(is)?(done|terminal|terminated|end|ended|finished)|d",
    "truncated": "truncated",
}
"""Patterns for names in lower case, with no underscores."""
TABLE_NAME = re.compile("q(sa|s|table|tab|values?|vals?|function|matrix|valuetable)?|(state)?actionvalues?")


def find_meaning(name: str, offered: Collection[str]) -> str | None:
    if name in offered:
        return name
    if name.endswith("_") and "next_state" in offered and find_meaning(name.rstrip("_"), ["state"]):
        return "next_state"
    return next(
        (
            meaning
            for meaning in CONVENTIONAL_NAMES
            if meaning in offered and re.fullmatch(CONVENTIONAL_NAMES[meaning], normalize_name(name))
        ),
        None,
    )


def normalize_name(name: str) -> str:
    return name.lower().replace("_", "")


def find_neutral_value(name: str, value: object) -> float | None:
    """Return the value that turns off a schedule for ε or α, if `name` with this `value` belongs to one."""
    name = name.lower()
    if not isinstance(value, float) or find_meaning(name, CONVENTIONAL_NAMES):
        return None
    if "decay" in name:
        return 1.0 if 0.5 < value <= 1 else 0.0 if value < 0.5 else None
    return 0.0 if re.search("min|end|final", name) and re.search("eps|explor|alpha|lr", name) else None
