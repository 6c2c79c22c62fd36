"""Estimators that take another as a parameter."""

import copy
from typing import Any, ClassVar, TypeVar

from bayeslin._columns.formula.grammar import Parsed
from bayeslin._estimators.protocol import _Estimator
from bayeslin._results.family import Likelihood

Self = TypeVar("Self", bound="_Wrapper")
Inner = TypeVar("Inner", bound=_Estimator)


def unfitted_copy(estimator: Inner) -> Inner:
    return type(estimator)(**copy.deepcopy(estimator.get_params(deep=False)))


class _Wrapper(_Estimator):
    """An estimator around another, whose parameters and rules for tables it passes on."""

    _inner_name: ClassVar[str]  # the parameter that holds it
    _refusal: ClassVar[str]  # the error for anything that cannot be wrapped, which goes in its {}

    @property
    def _inner(self) -> _Estimator:
        """The inner estimator as it was given, which is never fitted or changed by a fit."""
        inner = getattr(self, self._inner_name)
        if not isinstance(inner, _Estimator) or not self._can_wrap(inner):
            given = "the class itself" if isinstance(inner, type) else type(inner).__name__
            raise TypeError(self._refusal.format(given))
        return inner

    def _can_wrap(self, inner: _Estimator) -> bool:
        raise NotImplementedError

    def _new_inner(self) -> Any:
        if self._inner._has_formula:
            raise TypeError(
                f"this {self._inner._name} was fitted with a formula, which {self._name} would not "
                f"see. Pass the formula and the {self._name} to bayeslin.fit"
            )
        return unfitted_copy(self._inner)

    @property
    def _rule_owner(self) -> _Estimator:
        return self._inner._rule_owner

    @property
    def _weight_kind(self) -> str:
        return self._inner._weight_kind

    @property
    def _likelihood(self) -> Likelihood:
        return self._inner._likelihood

    def _check_formula(self, formula: Parsed, *, has_intercept: bool) -> None:
        self._inner._check_formula(formula, has_intercept=has_intercept)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the arguments by name, and if ``deep``, the inner ones as ``outer__inner``.

        Parameters
        ----------
        deep : bool
            Also return those of an inner estimator, if there is one.
        """
        params = super().get_params()
        if deep and isinstance(inner := params[self._inner_name], _Estimator):
            params |= {
                f"{self._inner_name}__{key}": value for key, value in inner.get_params().items()
            }
        return params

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
