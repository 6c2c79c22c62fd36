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

Option = float | tuple[float, ...]  # as a formula writes one: a number, or a list of them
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


class Basis(ABC):
    """The functions of one smooth term, for one level of its `by`."""

    width: int
    has_line = False  # its first function is a straight line, and has no roughness

    @abstractmethod
    def penalties(self) -> list[Penalty]:
        """Return each penalty whose strength is to be learned. Penalties may share features."""

    @abstractmethod
    def part(
        self, variables: Sequence[Floats], cells: NDArray[np.int32] | None, n_cells: int
    ) -> tuple[NDArray[Any], Any]:
        """Return these rows as the core's Rows takes them.

        With a `by`, each of its `n_cells` levels has a copy of the basis, and `cells` says which
        one each row uses. Otherwise `cells` is None, and `n_cells` is 0.
        """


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
        part: Floats,
        n_cells: int,
        residuals: Sequence[Residuals],
    ) -> Floats | None:
        """Return what `learn` would for a larger basis, if the residuals show that one is needed.

        `part` is the array that its basis made of the residuals' rows.
        """
        return None

    @abstractmethod
    def suits(self, learned: Floats) -> bool:
        """Return whether an array of finite numbers from a file could have come from `learn`."""

    @abstractmethod
    def basis(self, learned: Floats, *, with_line: bool) -> Basis:
        """Return its functions, with the straight line if no other term has that."""
