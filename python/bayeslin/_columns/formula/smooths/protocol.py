"""What a kind of smooth term must provide. Nothing outside this folder knows one kind from another.

The formula's code sees to the rest: parsing, `by`, the passes, names, and saving what is learned.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslin import _core
from bayeslin._base.arguments import Floats

Option = float | str | tuple[float | None, ...]  # as a formula writes one
Penalty = tuple[Sequence[int], Floats]  # some features, and the diagonal of their roughness


class Residuals(NamedTuple):
    """What a fit leaves of one target, on a sample of its rows."""

    values: Floats
    weights: Floats
    groups: NDArray[np.int32] | None  # each row's, if every group has its own curves
    least_variance: float  # a curve need not follow anything smaller

    @property
    def squares(self) -> float:
        return float(self.weights @ self.values**2)


class Expansion(_core.Expansion):
    """Columns that the core works out as it reads the rows. This can travel to another process."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return Expansion, self._arguments


class Inputs(NamedTuple):
    """Some rows, as a smooth term sees them."""

    variables: Sequence[Floats]
    multipliers: Floats | None = None  # of all a row's functions
    # With a categorical `by`, each level has a copy of the basis, and a row uses that of its cell.
    cells: NDArray[np.int32] | None = None
    n_cells: int = 0
    along: int | None = None  # the variable in which to take the functions' derivatives


class Basis(ABC):
    """The functions of one smooth term, for one level of its `by`."""

    width: int
    has_line = False  # its first function is a straight line, and has no roughness
    knots: Sequence[Floats]  # for each variable. They lie where the rows do

    @abstractmethod
    def penalties(self) -> list[Penalty]:
        """Return each penalty whose strength is to be learned. Penalties may share features."""

    @abstractmethod
    def part(self, inputs: Inputs) -> tuple[NDArray[Any], Any]:
        """Return these rows as the core's Rows takes them."""

    def at(self, inputs: Inputs) -> Floats:
        """Return the same as an array."""
        return _core.Rows("x", len(inputs.variables[0]), [self.part(inputs)], [], 0).to_array()


class CubicBasis(Basis):
    """Cubic splines or their products, which the core evaluates as it reads the rows.

    Each variable has a table, with the knots and beside them the values of each function there.
    """

    def __init__(
        self,
        tables: Sequence[Floats],
        periods: Sequence[float],
        pairs: Sequence[tuple[int, int]] = (),
    ) -> None:
        self.knots = [table[:, 0] for table in tables]
        self.width = len(pairs) if len(tables) > 1 else tables[0].shape[1] - 1
        self._tables, self._periods, self._pairs = tables, periods, pairs
        self._expansions: dict[tuple[object, ...], Expansion] = {}

    def part(self, inputs: Inputs) -> tuple[NDArray[Any], Any]:
        variables, multipliers, cells, n_cells, along = inputs
        if (kind := (n_cells, multipliers is not None, along)) not in self._expansions:
            splines = [
                (table[:, 0], self._periods[j], table[:, 1:], j == along)
                for j, table in enumerate(self._tables)
            ]
            self._expansions[kind] = Expansion(*kind[:2], splines, self._pairs)
        columns = [each for each in (*variables, multipliers, cells) if each is not None]
        array = np.stack(columns).T if len(columns) > 1 else columns[0][:, np.newaxis]
        return array, self._expansions[kind]


def straight_line(knots: Floats) -> Floats:
    """Return the values at the knots of a line that has a mean of 0 and a deviation of 1 there."""
    line = (knots - knots[0]) / np.ptp(knots)
    return (line - line.mean()) / line.std()


@dataclass(frozen=True)
class Smooth(ABC):
    """A kind of term. A subclass is a frozen dataclass whose fields are the term's options."""

    n_variables: ClassVar[int] = 1
    needs: ClassVar[str]  # the end of the error for a source with no pass to learn in

    @classmethod
    @abstractmethod
    def of(cls, **options: Option) -> "Smooth":
        """Return the term with these options, or raise ValueError with the reason."""

    @property
    def is_stated(self) -> bool:
        """Whether its options leave nothing to learn from the rows."""
        return False

    @property
    def direction(self) -> int:
        """1 if it may only rise, -1 if it may only fall, and otherwise 0."""
        return 0

    @property
    def can_be_straight(self) -> bool:
        """Whether it includes a straight line, which must not also be a term of its own."""
        return False

    @abstractmethod
    def tally(self, variables: Sequence[Floats], weights: Floats | None) -> Any:
        """Return what it must know of some rows. Tallies have `merged` and `is_empty`."""

    @abstractmethod
    def learn(self, tally: Any) -> Floats:
        """Return the array that fixes its basis, or raise ValueError with the reason.

        `tally` is None if the term `is_stated`. The array is saved with the model.
        """

    @property
    def may_refine(self) -> bool:
        """Whether its options leave the size of its basis to the residuals."""
        return False

    @property
    def periods(self) -> Sequence[float]:
        """The period of each variable, or 0 if it has none."""
        return [0.0] * self.n_variables

    def refined(
        self,
        tally: Any,
        learned: Floats,
        x: Floats,
        cells: Floats,
        n_cells: int,
        residuals: Sequence[Residuals],
    ) -> Floats | None:
        """Return what `learn` would for a larger basis, if the residuals show that one is needed.

        `x` and `cells` are those of the residuals' rows. `cells` is empty if it has no levels.
        """
        return None

    @abstractmethod
    def suits(self, learned: Floats) -> bool:
        """Return whether an array of finite numbers from a file could have come from `learn`."""

    @abstractmethod
    def basis(self, learned: Floats, lines: int) -> Basis:
        """Return its functions. Bit j of `lines` is set if it holds variable j's straight line."""
