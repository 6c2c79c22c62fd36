"""The names in pickles, which stay as they are wherever the code moves, and old results.

Pickle names a class by its `__module__`, and `inspect` finds its source by that too. So classes
keep their true modules, and an instance is pickled as a call of `bayeslin._new` with a bare name.
"""

import copyreg
import sys
from types import ModuleType
from typing import Any

import numpy as np

# The private classes that pickles hold, by the names that they have there. Rows are never removed.
_PRIVATE = {
    "NotFittedError": "_base.errors.NotFittedError",
    "TooLargeError": "_base.errors.TooLargeError",
    "WrongTypeError": "_base.errors.WrongTypeError",
    "_Config": "_base.config._Config",
    "LabelledArray": "_base.labelled.LabelledArray",
    "Column": "_columns.schema.Column",
    "Encoding": "_columns.schema.FeatureSet",
    "Schema": "_columns.schema.Schema",
    "Table": "_persist.pickles._PrintedTable",
    "Block": "_results.layout.Block",
    "Layout": "_results.effects.Layout",
    # cloudpickle names a bound method by the class that defines it.
    "_Estimator": "_estimators.protocol._Estimator",
    "_MomentsEstimator": "_estimators.from_moments._MomentsEstimator",
    "_LinearEstimator": "_estimators.point._PointEstimator",
    "_PosteriorEstimator": "_estimators.posterior._PosteriorEstimator",
    "_CrossValidatedEstimator": "_models.lasso.cross_validated._CrossValidatedEstimator",
}
# The modules that pickles from 0.1.0 name. One stand-in, which has every class, serves for all.
_RELEASED_MODULES = (
    "_active _bayesian _config _errors _estimator _lasso _lasso_cv _least_squares _lms _moments "
    "_online _posterior _ridge _summary tables tables.encoding"
)

_classes: dict[str, Any] = {}
_names: dict[type, str] = {}


class _PrintedTable:
    """In a summary that 0.1.0 pickled, the table as it printed."""

    _blocks: list[tuple[str, str, object]]  # each one's heading, facts and cells
    _notes: list[str]

    def attributes(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Return the attributes that a summary now has in place of this table."""
        keys = [
            key
            for key in ("coef", "stderr", "lower", "upper", "p_value")
            if summary[key] is not None
        ]
        blocks = []
        for t, (heading, line, _) in enumerate(self._blocks):
            pairs = (fact.rsplit(" ", 1) for fact in line.split(", "))
            facts = {name: float(text.replace(",", "")) for name, text in pairs}
            columns = {key: np.atleast_2d(summary[key])[t] for key in keys}
            blocks.append(_classes["Block"](heading, facts, list(summary["names"]), columns))
        return {
            "_blocks": blocks,
            "_targets": [block.heading.partition(" of ")[2] for block in blocks],
            "_baselines": {},
            "_notes": [note for note in self._notes if not note.startswith(("...", "Redundant"))],
            "_is_vector": summary["coef"].ndim == 1,
        }


def _set_result_state(result: object, state: dict[str, Any]) -> None:
    """Restore a Summary or a Trace, each of which had one other attribute in 0.1.0."""
    attributes = vars(result)
    attributes.update(state)
    if "_table" in attributes:
        attributes.update(attributes.pop("_table").attributes(state))
    if "_encoding" in attributes:
        attributes["_feature_set"] = attributes.pop("_encoding")


def _new(name: str, *args: object) -> object:
    return _classes[name].__new__(_classes[name], *args)


def _reduce(obj: Any) -> Any:
    maker, args, *state = obj.__reduce_ex__(2)
    # An exception is made by its class, and anything else by a function that takes the class first.
    return _new, (_names[type(obj)], *(args if maker is type(obj) else args[1:])), *state


def keep_pickles_loading() -> None:
    """Register the names. This is called once the package has all its public ones."""
    package = sys.modules["bayeslin"]
    vars(package)["_new"] = _new
    for name in [*package.__all__, "_new"]:
        if isinstance(item := getattr(package, name), type):
            _classes[name] = item
        elif callable(item):
            item.__module__ = package.__name__  # a function's source is found through its code
    for name, path in _PRIVATE.items():
        module, _, class_name = path.rpartition(".")
        _classes[name] = getattr(sys.modules[f"bayeslin.{module}"], class_name)
    for name, cls in _classes.items():
        _names[cls] = name
        copyreg.pickle(cls, _reduce)  # for the class alone: a subclass is pickled by its own path
    for name in ("Summary", "Trace"):
        _classes[name].__setstate__ = _set_result_state

    stand_in = ModuleType("bayeslin._released")
    vars(stand_in).update(_classes)
    sys.modules.update({f"bayeslin.{name}": stand_in for name in _RELEASED_MODULES.split()})
