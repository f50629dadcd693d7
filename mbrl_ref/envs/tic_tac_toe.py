"""Tic-tac-toe."""

from typing import NamedTuple, Self

from mbrl_ref.errors import InputError

LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))
MARKS = "XO"


class TicTacToe(NamedTuple):
    """A position. Squares are numbered row by row from 0, and X, who is player 0, begins."""

    board: str = "." * 9

    @property
    def player(self) -> int:
        return (9 - self.board.count(".")) % 2

    @property
    def winner(self) -> int | None:
        board = self.board
        return next(
            (MARKS.index(board[a]) for a, b, c in LINES if "." != board[a] == board[b] == board[c]), None
        )

    def moves(self) -> tuple[int, ...]:
        return (
            () if self.winner is not None else tuple(at for at, mark in enumerate(self.board) if mark == ".")
        )

    def after(self, move: int) -> Self:
        if not 0 <= move < 9 or self.board[move] != ".":
            raise InputError(f"square {move} is not free on {self.board}")
        return self._replace(board=self.board[:move] + MARKS[self.player] + self.board[move + 1 :])
