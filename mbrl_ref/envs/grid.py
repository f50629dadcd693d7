"""Where a gridworld's states lie on the page."""

from typing import Final

import attrs
import numpy as np
from numpy.typing import NDArray

from mbrl_ref.mdp.numbers import Indices

OPEN, WALL, START, GOAL = ".", "#", "S", "G"
MOVES: Final = ((-1, 0), (0, 1), (1, 0), (0, -1))
"""The change of (row, column) for actions 0 to 3: up, right, down, left."""


@attrs.frozen
class Grid:
    """An ASCII map of `.`, `#`, `S` and `G`, and the number of each cell. Row 0 is the top."""

    rows: tuple[str, ...] = attrs.field(converter=tuple[str, ...])
    by_columns: bool = False
    """Whether states count up each column from the bottom left, and not along each row from the top left."""
    winds: tuple[int, ...] = attrs.field(default=(), converter=tuple[int, ...])
    """How far the wind of each column blows upward, where there is wind."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])

    def marks(self) -> NDArray[np.str_]:
        """What each cell shows, by row and column."""
        return np.array(self.rows).view("U1").reshape(self.shape)

    def numbers(self) -> Indices:
        """Each cell's state, by row and column."""
        height, width = self.shape
        count = np.arange(height * width)
        return count.reshape(width, height).T[::-1] if self.by_columns else count.reshape(height, width)

    def states(self, marks: str) -> Indices:
        """The states, ascending, whose cells show one of `marks`."""
        return np.sort(self.numbers()[np.isin(self.marks(), list(marks))])

    def cells(self, marks: str) -> list[tuple[int, int, int]]:
        """The (row, column, state) of each cell that shows one of `marks`."""
        rows, columns = np.nonzero(np.isin(self.marks(), list(marks)))
        return list(zip(rows.tolist(), columns.tolist(), self.numbers()[rows, columns].tolist(), strict=True))

    def moved(self, down: int | Indices, right: int) -> Indices:
        """Where this move leads from each state: it stops at the edge, and a bump into a wall stays put."""
        numbers, (rows, columns) = self.numbers(), np.indices(self.shape)
        target = (rows + down).clip(0, self.shape[0] - 1), (columns + right).clip(0, self.shape[1] - 1)
        reached = np.empty(numbers.size, dtype=np.intp)
        reached[numbers] = np.where(self.marks()[target] == WALL, numbers, numbers[target])
        return reached

    def __str__(self) -> str:
        return "\n".join(self.rows)
