"""scikit-learn's estimator protocol, without importing scikit-learn."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any, ClassVar, TypeVar

from bayeslin._persist.lock import Locked

Self = TypeVar("Self", bound="_SklearnProtocol")


@lru_cache
def _defaults_of(constructor: Callable[..., None]) -> dict[str, Any]:
    """The result is shared and must not be changed. Reading a signature costs more than a fit."""
    parameters = inspect.signature(constructor).parameters
    return {name: parameters[name].default for name in list(parameters)[1:]}


class _SklearnProtocol(Locked):
    """Parameters, tags and metadata routing."""

    _sparse_form: ClassVar[str | None] = None  # in which it fits a sparse X, if it does

    @property
    def _allows_nan(self) -> bool:
        raise NotImplementedError

    def _takes(self, method: str, argument: str) -> bool:
        """Say whether an argument in the signature of a method means anything to this model."""
        raise NotImplementedError

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return _defaults_of(cls.__init__)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments by name.

        Parameters
        ----------
        deep : bool
            Also return those of an inner estimator, if there is one.
        """
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self: Self, **params: Any) -> Self:
        """Change constructor arguments, for the next fit, and return this estimator.

        Parameters
        ----------
        **params
            New values, by name.
        """
        if unknown := sorted(params.keys() - self._defaults().keys()):
            raise ValueError(
                f"Invalid parameter {unknown[0]!r} for {type(self).__name__}. Valid parameters "
                f"are: {sorted(self._defaults())}"
            )
        with self._lock:
            vars(self).update(params)
        return self

    def __repr__(self) -> str:
        shown = {name: repr(value) for name, value in self.get_params().items()}
        changed = [
            f"{name}={shown[name]}"
            for name, default in self._defaults().items()
            if shown[name] != repr(default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="regressor",
            target_tags=TargetTags(required=True, multi_output=True),
            regressor_tags=RegressorTags(),
            input_tags=InputTags(sparse=bool(self._sparse_form), allow_nan=self._allows_nan),
        )

    def get_metadata_routing(self) -> Any:
        """Ask scikit-learn's metadata routing for ``sample_weight``, ``return_std`` and the like.

        They are always wanted, so there is no ``set_fit_request`` to call.
        """
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        for method in ("fit", "partial_fit", "predict", "score"):
            if hasattr(self, method):
                for name in inspect.signature(getattr(self, method)).parameters.keys() - {"X", "y"}:
                    if self._takes(method, name):
                        getattr(request, method).add_request(param=name, alias=True)
        return request
