"""The small games that two-player searches are given. In each, one move of the root is better than the others."""

import random
from collections.abc import Sequence

import attrs

from mbrl_ref.formats.protocol import Message


@attrs.frozen(cache_hash=True)
class Node:
    """A position, told from the root's side, so that either player can be put there."""

    after: tuple[Node, ...] = ()
    result: int = 0
    """Once the game is over: 1 if the player at the root has won, -1 if the other has, and 0 in a draw."""


WIN, LOSS, DRAW = Node(result=1), Node(result=-1), Node()


def create_choice(*after: Node) -> Node:
    return Node(after)


def add_idle_moves(plies: int, end: Node, width: int = 2) -> Node:
    """So many moves that change nothing."""
    return end if not plies else Node((add_idle_moves(plies - 1, end, width),) * width)


EVEN_CHOICE = create_choice(add_idle_moves(3, WIN), add_idle_moves(3, LOSS))
"""The results are delayed, since a rollout policy may take an immediate win."""


def create_four_way_choice(special: Node, others: Node, index: int = 0) -> Node:
    return Node(tuple(special if move == index else others for move in range(4)))


@attrs.frozen
class Game:
    root: Node
    player: int
    """Who is to move at the root."""
    description: str
    simulations: int
    is_shuffled: bool = True
    """Whether the moves below the root are renumbered too."""
    root_is_shuffled: bool = True
    loser_may_move_last: bool = False
    """Otherwise the winner gets one more move where needed, since a search may assume that no move loses at once."""

    def to_message(self, rng: random.Random) -> tuple[Message, list[int]]:
        """The protocol's `game`, whose position 0 is the root, and the value of each root move."""
        rows: list[dict[str, object]] = []
        numbers: dict[tuple[int, Node], int] = {}
        values: list[int] = []

        def add(node: Node, depth: int) -> int:
            if node.result == (-1) ** depth and not self.loser_may_move_last:
                node = create_choice(node)
            if (depth, node) not in numbers:
                number = numbers[depth, node] = len(rows)
                rows.append({})
                values.append(0)
                shuffles = self.is_shuffled if depth else self.root_is_shuffled
                after: Sequence[Node] = rng.sample(node.after, len(node.after)) if shuffles else node.after
                moves = [add(child, depth + 1) for child in after]
                values[number] = max((-values[move] for move in moves), default=node.result * (-1) ** depth)
                winner = {1: self.player, -1: 1 - self.player, 0: None}[node.result]
                rows[number] = {
                    "player": (self.player + depth) % 2,
                    "moves": moves,
                    "winner": winner,
                    "value": values[number],
                }
            return numbers[depth, node]

        add(self.root, 0)
        moves: Sequence[int] = rows[0]["moves"]  # type: ignore[assignment]
        return {"positions": rows}, [-values[move] for move in moves]


def create_forced_game(
    depth: int, player: int, simulations: int, better: Node = WIN, worse: Node = LOSS
) -> Game:
    verbs = {WIN: "wins", DRAW: "draws", LOSS: "loses"}
    delay = f"after {depth} further moves, whatever is played" if depth else "at once"
    description = f"Player {player} has two moves. One {verbs[better]} and the other {verbs[worse]}, {delay}."
    return Game(
        create_choice(add_idle_moves(depth, better), add_idle_moves(depth, worse)),
        player,
        description,
        simulations,
    )


def create_wide_game(index: int, player: int) -> Game:
    root = Node(tuple(add_idle_moves(2, WIN if move == index else LOSS) for move in range(5)))
    return Game(
        root,
        player,
        f"Player {player} has five moves, of which only move {index} wins.",
        100,
        root_is_shuffled=False,
    )


def create_trap(player: int, *, delay: int = 0, index: int | None = None) -> Game:
    """Random play, and an opponent that helps, both prefer the losing move."""
    win, loss = add_idle_moves(2, WIN), add_idle_moves(2, LOSS)
    losing_line, winning_line = (
        create_four_way_choice(loss, win, index or 0),
        add_idle_moves(1, create_four_way_choice(win, loss, index or 0), 1),
    )
    description = (
        f"Player {player} has two moves. After one, the opponent has one winning reply in four.\n"
        f"After the other, player {player} has one winning follow-up in four."
    )
    description += f" Each comes after {delay} forced moves." * bool(delay) + f" It is move {index}." * (
        index is not None
    )
    return Game(
        create_choice(add_idle_moves(delay, losing_line, 1), add_idle_moves(delay, winning_line, 1)),
        player,
        description,
        800,
        index is None,
    )


def create_deep_choice(index: int, player: int) -> Game:
    """Beyond the tree's reach, so that only the rollout's own moves decide."""
    good, bad = (
        add_idle_moves(13, create_four_way_choice(LOSS, WIN, index)),
        add_idle_moves(12, create_four_way_choice(WIN, LOSS, index)),
    )
    description = (
        f"Player {player} has two moves. A dozen moves later comes a choice among four, at which random play wins\n"
        f"three times in four after the first, and once after the second. Move {index} does the opposite in both."
    )
    return Game(create_choice(good, bad), player, description, 200, is_shuffled=False)


def create_follow_up_game(player: int) -> Game:
    """Needs a tree, and no opponent."""
    return Game(
        create_choice(add_idle_moves(1, create_four_way_choice(WIN, LOSS), 1), add_idle_moves(2, DRAW)),
        player,
        "",
        800,
    )


def create_refutation_game(player: int) -> Game:
    """The losing move looks better unless the opponent's selection minimizes."""
    refuted = create_four_way_choice(add_idle_moves(2, LOSS), add_idle_moves(2, WIN))
    description = (
        f"Player {player} has two moves. After one, the opponent has one winning reply in four.\n"
        "After the other, random play wins half of the games."
    )
    return Game(create_choice(refuted, add_idle_moves(15, EVEN_CHOICE)), player, description, 800)


def create_budget_control(player: int) -> Game:
    """Needs a deeper and wider tree than any trap. The opponent has no choice, and no game is drawn."""
    rare_win = Node((add_idle_moves(2, WIN), *[add_idle_moves(2, LOSS)] * 4))
    # The opponent's winning choice is beyond the tree's reach, so this looks like an even game.
    even_chance = add_idle_moves(14, EVEN_CHOICE)
    return Game(create_choice(add_idle_moves(3, rare_win, 1), even_chance), player, "", 800)


def create_random_game(rng: random.Random, player: int) -> Game:
    """Three moves deep, with three moves everywhere."""

    def create_subtree(depth: int, result: int) -> Node:
        if depth == 3:
            return add_idle_moves(1, WIN if result > 0 else LOSS)
        mover_wins = result == (-1) ** depth
        others = [-result if depth == 0 else rng.choice([1, -1]) if mover_wins else result for _ in range(2)]
        return Node(tuple(create_subtree(depth + 1, child_result) for child_result in (result, *others)))

    return Game(
        create_subtree(0, 1),
        player,
        f"A random game of three choices, in which one of player {player}'s three moves wins.",
        600,
    )
