"""Estimators that take another as a parameter."""

import copy
from typing import Any, ClassVar, TypeVar

from bayeslin._columns.formula.grammar import Parsed
from bayeslin._estimators.protocol import _Estimator
from bayeslin._persist.state import State

Self = TypeVar("Self", bound="_Wrapper")
Inner = TypeVar("Inner", bound=_Estimator)


def unfitted_copy(estimator: Inner) -> Inner:
    return type(estimator)(**copy.deepcopy(estimator.get_params(deep=False)))


class _Wrapper(_Estimator):
    """The inner estimator's parameters are reached as scikit-learn does, and its rules hold."""

    _inner_name: ClassVar[str] = "estimator"

    @property
    def _inner(self) -> Any:
        return getattr(self, self._inner_name)

    def _rule(self, name: str) -> Any:
        inner = self._inner
        return inner._rule(name) if isinstance(inner, _Estimator) else super()._rule(name)

    def _check_formula(self, formula: Parsed, *, has_intercept: bool) -> None:
        if isinstance(self._inner, _Estimator):
            self._inner._check_formula(formula, has_intercept=has_intercept)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the arguments by name, and if ``deep``, the inner ones as ``outer__inner``.

        Parameters
        ----------
        deep : bool
            Also return those of an inner estimator, if there is one.
        """
        inner = self._inner.get_params() if deep and isinstance(self._inner, _Estimator) else {}
        return super().get_params() | {f"{self._inner_name}__{key}": inner[key] for key in inner}

    def set_params(self: Self, **params: Any) -> Self:
        """Change arguments, or those of the inner estimator, and return this estimator.

        Parameters
        ----------
        **params
            New values, by name. Those of the inner estimator are written ``outer__inner``.
        """
        start = f"{self._inner_name}__"
        inner = {key[len(start) :]: params.pop(key) for key in [*params] if key.startswith(start)}
        super().set_params(**params)
        if inner:
            self._inner.set_params(**inner)
        return self

    def _state(self) -> State:
        return super()._state() | {"params": self.get_params(deep=False)}
