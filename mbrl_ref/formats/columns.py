"""Which column plays which role, by its usual names or by the user's word."""

import unicodedata
from collections.abc import Iterable, Mapping

from attrs import frozen

from mbrl_ref.errors import InputError

USUAL_NAMES = {
    "state": "state s st obs observation currentstate from fromstate statefrom idstatefrom",
    "action": "action a at act idaction",
    "reward": "reward r rt rew",
    "next_state": "nextstate statenext newstate state' sp s' sprime snext nexts ns s2 st1 nextobs obsnext newobs "
    "nextobservation successor to tostate stateto idstateto",
    "probability": "probability probabilities p pr prob transition transitionprobability transitionprobabilities",
    "terminal": "terminal terminated termination term isterminal isterminated",
    "done": "done d isdone finished end ended episodedone episodeend gameover",
    "truncated": "truncated truncation trunc istruncated timeout timelimittruncated",
    "count": "count frequency freq n visits occurrences weight",
    "q": "q qvalue value",
    "start": "start initial initialstate initialstatedistrib startstate",
}


def plain(name: str) -> str:
    """A column's name without case, spaces and punctuation, but for a prime."""
    folded = unicodedata.normalize("NFKC", name).casefold().replace("′", "'").replace("’", "'")
    if folded.strip().startswith("'"):  # In quotes, not primed.
        folded = folded.strip().strip("'")
    return "".join(character for character in folded if character.isalnum() or character == "'")


def usually(role: str, name: str) -> bool:
    usual, word = USUAL_NAMES[role].split(), plain(name)
    return word in usual or (len(word) > 3 and word.removesuffix("s") in usual)


@frozen
class Roles:
    required: tuple[str, ...]
    optional: tuple[str, ...]
    named: Mapping[str, str]
    """The user's own column for a role; "" says that there is none."""

    def __attrs_post_init__(self) -> None:
        for role in self.named:
            if role not in self.required + self.optional:
                raise InputError(f"{role!r} is not a role; use {', '.join(self.required + self.optional)}")

    def matches(self, role: str, names: Iterable[str]) -> list[str]:
        if role not in self.named:
            taken = {plain(name) for name in self.named.values()}
            return [name for name in names if usually(role, name) and plain(name) not in taken]
        wanted, offered = self.named[role].strip(), list(names)
        same = [name for name in offered if name.strip() == wanted]
        return (same or [name for name in offered if plain(name) == plain(wanted) != ""]) if wanted else []

    def wants(self, name: str) -> bool:
        return any(self.matches(role, [name]) for role in self.required + self.optional)

    def score(self, names: list[str]) -> int:
        return sum(bool(self.matches(role, names)) for role in self.required)

    def assign(self, names: list[str]) -> dict[str, str]:
        """The name of the column for each role that has one."""
        found: dict[str, str] = {}
        for role in self.required + self.optional:
            matches = self.matches(role, names)
            if len(matches) > 1:
                raise InputError(
                    f"{matches[0]!r} and {matches[1]!r} could both be the {role}; choose with --column {role}=NAME"
                )
            if matches and matches[0] in found.values():
                raise InputError(
                    f"{matches[0]!r} cannot be the {role} too: each role needs a column of its own"
                )
            if matches:
                found[role] = matches[0]
            elif role in self.required or self.named.get(role):
                if not self.named.get(role) and all(map(self.wants, names)):
                    raise InputError(
                        f"found nothing for the {role}: add that, since all of {names} are taken"
                    )
                sought = f"called {self.named[role]!r}" if self.named.get(role) else f"for the {role}"
                raise InputError(
                    f"found nothing {sought} among the names {[name[:40] for name in names[:20]]}; "
                    f"name it with --column {role}=NAME"
                )
        return found
