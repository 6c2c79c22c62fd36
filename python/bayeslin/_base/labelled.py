"""An array that remembers its labels, for a parameter that has to outlive its pandas form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Axes = list[list[str | int] | None]


class LabelledArray(np.ndarray[Any, Any]):
    """Only a whole copy keeps the labels: slices and sums have none."""

    labels: Sequence[Any] = ()  # for each axis, a list or None

    @classmethod
    def of(cls, values: ArrayLike, labels: Sequence[Any]) -> "LabelledArray":
        array = np.array(values).view(cls)
        array.labels = labels
        return array

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce__(self) -> Any:
        return self.of, (np.asarray(self), self.labels)

    def __copy__(self) -> "LabelledArray":
        return self.of(self, self.labels)

    def __deepcopy__(self, memo: object) -> "LabelledArray":
        return self.of(self, self.labels)
