from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mbrl_ref as mb
from mbrl_ref.envs import TicTacToe


class Nested(NamedTuple):
    """A game as nested tuples, whose leaves are the winners."""

    tree: object
    player: int

    @property
    def winner(self):
        return None if isinstance(self.tree, tuple) else self.tree

    def moves(self):
        return range(len(self.tree)) if isinstance(self.tree, tuple) else ()

    def after(self, move):
        return Nested(self.tree[move], 1 - self.player)


def trees(depth):
    below = st.sampled_from([0, 1, None]) if depth == 1 else st.sampled_from([0, 1, None]) | trees(depth - 1)
    return st.lists(below, min_size=1, max_size=3).map(tuple)


def test_minimax_by_hand():
    assert mb.minimax(Nested((None, (1, 0), (1, 1)), 1)) == {0: 0, 1: -1, 2: 1}
    assert set(mb.minimax(TicTacToe()).values()) == {0}
    assert mb.minimax(TicTacToe("XO.......")) == {2: 0, 3: 1, 4: 1, 5: 0, 6: 1, 7: 0, 8: 0}


@pytest.mark.parametrize("policy", [mb.UCT(1.0), mb.PUCT(2.0)], ids=repr)
@settings(max_examples=10)
@given(trees(3), st.sampled_from([0, 1]))
def test_the_search_tends_to_minimax(policy, game, player):
    position = Nested(game, player)
    tree, best = (
        mb.GameMCTS(simulations=3000, tree_policy=policy).analyse(position, mb.Seeded(0)),
        mb.minimax(position),
    )
    assert best[tree.action] == max(best.values())
    assert tree.values[tree.action] == pytest.approx(best[tree.action], abs=0.15)


@pytest.mark.heavy
@pytest.mark.parametrize("own", [0, 1])
def test_it_never_loses_tic_tac_toe_to_minimax(own):
    search, waiting, ended = mb.GameMCTS(simulations=2000, final_action="visits"), {TicTacToe()}, []
    while waiting:
        ended += [position for position in waiting if not position.moves()]
        going, waiting = [position for position in waiting if position.moves()], set()
        for position in going:
            if position.player == own:
                waiting.add(position.after(search.analyse(position, mb.Seeded(0)).action))
            else:
                results = mb.minimax(position)
                waiting |= {
                    position.after(move) for move in results if results[move] == max(results.values())
                }
    assert {position.winner for position in ended} == {None}


def test_a_leaf_value_is_for_the_player_to_move():
    search = mb.GameMCTS(simulations=2, leaf_value=lambda position: 0.5 if position.tree == (0,) else -0.25)
    for player in 0, 1:
        assert search.analyse(Nested(((0,), (1,)), player), mb.Seeded(0)).values == (-0.5, 0.25)


def test_a_search_goes_on_from_a_subtree_and_leaves_it_as_it_was():
    search = mb.GameMCTS(simulations=50)
    tree = search.analyse(TicTacToe(), mb.Seeded(0))
    [subtree] = tree.children(tree.action)
    before = subtree.visits
    later = search.analyse(subtree, mb.Seeded(1))
    assert (later.state, sum(later.visits), subtree.visits) == (subtree.state, sum(before) + 50, before)


def test_puct_follows_its_prior():
    arms = mb.MDP.from_outcomes([(0, action, 1, 1, 0, True) for action in range(2)])
    search = mb.MCTS(simulations=98, horizon=1, gamma=1, tree_policy=mb.PUCT(1, lambda *_: (0.25, 0.75)))
    assert search.search(arms, 0, mb.Seeded(0)).visits == (24, 74)  # P / (1 + n) is level.
    with pytest.raises(mb.InputError, match="prior"):
        mb.MCTS(simulations=3, horizon=1, gamma=1, tree_policy=mb.PUCT(1, lambda *_: [1])).search(
            arms, 0, mb.Seeded(0)
        )


def test_a_board_refuses_a_taken_square():
    with pytest.raises(mb.InputError, match="not free"):
        TicTacToe().after(4).after(4)
