"""A stream's options: checked, saved, and turned into the core's."""

import datetime
from typing import Any

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import (
    choice,
    flag,
    integer,
    intercept_prior,
    number,
    one_each,
    prior,
    require_positive,
)
from bayeslin._base.labelled import LabelledArray
from bayeslin._base.messages import Message, Option
from bayeslin._columns.formula.grammar import parse
from bayeslin._columns.labels import in_order
from bayeslin._columns.rules import table_rules
from bayeslin._columns.schema import DENSE_LEVELS, FeatureSet
from bayeslin._columns.times import as_duration, is_duration, nanoseconds
from bayeslin._fitting.parameters import checked_copy
from bayeslin._persist.state import State
from bayeslin._results.family import BINOMIAL, GAMMA, GAUSSIAN, POISSON, Likelihood

Duration = datetime.timedelta | np.timedelta64
AUTO = "auto"
MAX_FEATURES = 1000  # a state of 4 MB, and 0.2 ms a row

_FAMILIES = (GAUSSIAN, BINOMIAL, POISSON, GAMMA)  # in the order of the core's StreamFamily
_METHODS = ("cholesky", "sherman-morrison")
_SHORTEST_HALF_LIFE = 0.1  # each row then outweighs the one before it a thousandfold
_STATE_COPIES = 4  # of the d x d matrix
_WINDOW_COPIES = 2  # of the rows: a call that may be refused works on a copy
_EACH_FEATURE = ("prior_precision", "prior_mean", "alpha", "drift")
_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys([*_EACH_FEATURE, "noise_variance", "intercept_prior", "formula"]),
    **dict.fromkeys(["half_life", "window", "levels", "link"]),
    **{"fit_intercept": True, "method": "cholesky", "missing": "raise", "unseen": "raise"},
    **{"family": GAUSSIAN, "grow": False, "max_levels": DENSE_LEVELS, "max_features": MAX_FEATURES},
}


def _refusal(*parts: str) -> ValueError:
    """Return an error in which every other part, from the first, is the name of an option."""
    return ValueError(Message(*(part if j % 2 else Option(part) for j, part in enumerate(parts))))


class Settings:
    """The arguments of `OnlineRegression`, checked. Immutable. `values` is their saved form."""

    def __init__(self, **given: Any) -> None:
        given = _DEFAULTS | given
        noise, drift = given["noise_variance"], given["drift"]
        self._likelihood = _checked_family(given["family"], given["link"])
        self.family = None if self._likelihood.is_gaussian else self._likelihood[:2]
        if self.family and noise is None:
            noise = 1.0  # the core's unit for the variance of η
        self.rules = table_rules(given["unseen"], "raise", given["levels"], given["max_levels"])
        self.skips = choice(given["missing"], "missing", ("raise", "skip", "drop")) != "raise"
        self.table_rules = self.rules._replace(missing="drop") if self.skips else self.rules
        self.has_intercept = flag(given["fit_intercept"], "fit_intercept")
        self.grows = flag(given["grow"], "grow")
        self.formula = None if given["formula"] is None else parse(given["formula"]).text
        self.drifts, self.learns_drift = drift is not None, isinstance(drift, str)
        self.values: dict[str, Any] = {
            "noise_variance": 0.0 if noise is None else number(noise, "noise_variance", above=0),
            "fit_intercept": self.has_intercept,
            **_forgetting(given["half_life"], given["window"]),
            "method": choice(given["method"], "method", _METHODS),
            "missing": "skip" if self.skips else "raise",
            "grow": self.grows,
            "unseen": self.rules.unseen,
            "levels": [[column.name, list(column.levels)] for column in self.rules.declared],
            "max_levels": self.rules.max_levels,
            "max_features": integer(given["max_features"], "max_features", least=1),
        }
        if self.family:
            self.values["family"], self.values["link"] = self.family
        if self.formula:
            self.values["formula"] = self.formula
        for name in _EACH_FEATURE:
            if name == "drift" and isinstance(drift, str):
                self.values[name] = choice(drift, name, [AUTO])
            elif given[name] is not None:
                self.values[name] = checked_copy(given[name], name)
        if given["intercept_prior"] is not None:
            pair = intercept_prior(given["intercept_prior"], self.has_intercept)
            self.values["intercept_prior"] = pair
        self.is_labelled = any(isinstance(value, LabelledArray) for value in self.values.values())
        self._refuse_pairs()

    def _refuse_pairs(self) -> None:
        values, has = self.values, self.values.__contains__
        if has("prior_precision") and has("alpha"):
            raise _refusal(
                "prior_precision", " and ", "alpha", " both state the prior: give one of them"
            )
        if not values["noise_variance"]:
            if has("prior_precision"):
                advice = ". With learned noise, give "
                raise _refusal("prior_precision", " needs ", "noise_variance", advice, "alpha")
            if has("intercept_prior"):
                raise _refusal("intercept_prior", " needs ", "noise_variance")
            if self.drifts and not self.learns_drift:
                raise _refusal("drift", " needs ", "noise_variance", ', unless it is "auto"')
        ways = [name for name in ("half_life", "window") if values[name] or values[f"clock_{name}"]]
        if self.drifts:
            ways.append("drift")
        if len(ways) > 1:
            raise _refusal(ways[0], " and ", ways[1], " are two ways to forget: give one of them")
        if values["method"] != "cholesky" and ways and not values["half_life"]:
            what = "a half_life that is a duration" if ways == ["half_life"] else ways[0]
            reason = "the covariance alone cannot bear it"
            raise ValueError(f'{what} needs method="cholesky", not {values["method"]!r}: {reason}')
        if self.family and self.learns_drift:
            raise _refusal(
                "drift",
                ' cannot be "auto" under a family. State it, or set ',
                "half_life",
                ' to "auto"',
            )
        if self.grows and self.formula:
            raise _refusal("formula", " fixes the features, so ", "grow", " does not apply")
        if self.grows and self.rules.unseen != "raise":
            raise _refusal(
                "grow", " gives a new level a coefficient, so ", "unseen", " does not apply"
            )
        if self.grows and (vectors := self._vectors()):
            raise _refusal(
                "grow", " adds features, so ", vectors[0], " must be one number for them all"
            )

    def _vectors(self) -> list[str]:
        return [name for name in _EACH_FEATURE if np.ndim(self.values.get(name, 0))]

    def sizes(self) -> list[int]:
        """Return the numbers of features that the options' shapes imply."""
        return [
            size - (name == "drift" and self.has_intercept)
            for name in self._vectors()
            for size in self.values[name].shape
        ]

    def ordered_by(self, features: FeatureSet) -> "Settings":
        """Return these settings with each labelled option in the order of the features."""
        if not self.is_labelled:
            return self
        arguments = self.arguments()
        for name, value in self.values.items():
            if isinstance(value, LabelledArray):
                first = ["intercept"] if name == "drift" and self.has_intercept else []
                labels = first + features.labels if features.labels else []
                arguments[name] = np.asarray(in_order(value, labels, name))
        return Settings(**arguments)

    def options(self, *, keeps_rows: bool = True) -> _core.StreamOptions:
        """Return the core's options. A stream that only forecasts needs no room for a window."""
        values = self.values
        is_chosen = values["half_life"] == AUTO
        options = _core.StreamOptions(
            self.has_intercept,
            values["method"] != "cholesky",
            values["noise_variance"] or None,
            None if is_chosen else values["half_life"] or None,
            (keeps_rows and values["window"]) or None,
        )
        options.clock_half_life = values["clock_half_life"] or None
        options.clock_window = values["clock_window"] or None
        options.chooses_half_life, options.skips_missing = is_chosen, self.skips
        options.drifts, options.learns_drift = self.drifts, self.learns_drift
        if self.family:
            options.family = _FAMILIES.index(self._likelihood.name)
            options.link = self._likelihood.core_link
        return options

    def responses(self, linear: Any, *, include_noise: bool) -> Any:
        """Return the means and stds of y, given the core's forecasts under a family."""
        eta, stds, dispersions = linear
        return self.options().responses(eta, stds, dispersions, include_noise).T

    def drift(self, size: int) -> Any:
        """Return the stated variance of each parameter's step, or an empty array."""
        if not self.drifts or self.learns_drift:
            return np.empty(0)
        of = "parameters [b, w]" if self.has_intercept else "features"
        drift = one_each(self.values["drift"], "drift", size + self.has_intercept, of)
        return require_positive(drift, "drift", or_zero=True)

    def beliefs(self, size: int) -> _core.Beliefs:
        values, noise = self.values, self.values["noise_variance"]
        mean = one_each(values.get("prior_mean", 0.0), "prior_mean", size, "features")
        if "prior_precision" in values:
            penalty = prior(values["prior_precision"], mean).at_noise(noise)
        else:
            alpha = values.get("alpha", np.float64(0))
            if alpha.ndim < 2 and np.any(alpha < 0):
                raise ValueError(f"alpha must be at least 0, not {alpha.min()}")
            penalty = prior(alpha, mean, "alpha")
        level, variance = map(float, values.get("intercept_prior", (0, np.inf)))
        if "intercept_prior" in values and not 1e-250 < noise / variance < 1e250:
            raise _refusal("intercept_prior", " has a variance too far from ", "noise_variance")
        return _core.Beliefs(penalty, np.zeros(size), level, noise / variance, self.drift(size))

    def new_stream(self, size: int, *, keeps_rows: bool) -> _core.Stream:
        if not size and not self.drifts:
            raise ValueError(
                "there are no features, and a stream needs at least one. To follow a level alone, "
                "use drift"
            )
        _core.require_memory(size, size, _STATE_COPIES)
        if keeps_rows:
            advice = "Use a shorter window, or half_life"
            _core.require_memory(self.values["window"], size + 2, _WINDOW_COPIES, advice)
        return _core.Stream(self.beliefs(size), self.options(keeps_rows=keeps_rows))

    def arguments(self) -> dict[str, Any]:
        """Return the arguments that would make these settings."""
        return _arguments(self.values)

    def shown(self) -> list[str]:
        """Return any family and the way of forgetting, as they might be typed."""
        values = self.values
        shown = [f"family={self.family[0]!r}"] if self.family else []
        shown += [
            f"{name}={values[name]!r}" if values[name] == AUTO else f"{name}={values[name]:g}"
            for name in ("half_life", "window")
            if values[name]
        ]
        for name in ("half_life", "window"):
            if length := values[f"clock_{name}"]:
                shown.append(f"{name}={length / 1e9:g}s")
        if self.drifts:
            drift = values["drift"]
            shown.append(f"drift={drift if self.learns_drift else np.asarray(drift).tolist()!r}")
        return shown

    @classmethod
    def from_state(cls, state: State) -> "Settings":
        return cls(**_arguments(state))


def _checked_family(family: object, link: object) -> Likelihood:
    likelihood = Likelihood.of(family, link)
    if likelihood.name not in _FAMILIES:
        raise ValueError(
            f'a stream takes no {likelihood.name} family. Use family="poisson", which learns how '
            "much more than Poisson's the rows vary"
        )
    if likelihood.link == "inverse":
        raise ValueError("a stream takes no inverse link, whose η must stay positive. Use the log")
    return likelihood


def _forgetting(half_life: Any, window: Any) -> dict[str, Any]:
    """Return the saved form, in which zero stands for None, and durations are in nanoseconds."""
    values: State = {"half_life": 0.0, "window": 0, "clock_half_life": 0.0, "clock_window": 0.0}
    if is_duration(half_life):
        values["clock_half_life"] = nanoseconds(half_life, "half_life")
    elif isinstance(half_life, str):
        if half_life != AUTO:
            raise TypeError(f'half_life must be a number, a timedelta or "auto", not {half_life!r}')
        values["half_life"] = AUTO
    elif half_life is not None:
        values["half_life"] = number(half_life, "half_life", least=_SHORTEST_HALF_LIFE)
    if is_duration(window):
        values["clock_window"] = nanoseconds(window, "window")
    elif window is not None:
        values["window"] = integer(window, "window", least=1)
    return values


def _arguments(values: State) -> dict[str, Any]:
    arguments = _DEFAULTS | values
    arguments["levels"] = dict(values["levels"]) or None
    for name in ("noise_variance", "half_life", "window"):
        arguments[name] = values[name] or None
        if length := arguments.pop(f"clock_{name}", 0):
            arguments[name] = as_duration(number(length, name, most=1e30))
    return arguments
