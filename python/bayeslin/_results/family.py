"""The family of an outcome, and what a fit has learned of it beside the coefficients."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from bayeslin import _core
from bayeslin._base.arguments import Floats, choice, number
from bayeslin._base.messages import Message, Option
from bayeslin._columns.keys import Keys
from bayeslin._persist.state import State, require_intact

GAUSSIAN, BINOMIAL, POISSON = "gaussian", "binomial", "poisson"
NEGATIVE_BINOMIAL, GAMMA, TWEEDIE = "negative-binomial", "gamma", "tweedie"
LINKS = {  # of each family, with the default first
    GAUSSIAN: ("identity",),
    BINOMIAL: ("logit", "probit", "cloglog"),
    POISSON: ("log",),
    NEGATIVE_BINOMIAL: ("log",),
    GAMMA: ("log", "inverse"),
    TWEEDIE: ("log",),
}
NEEDS_ROWS = (
    "a row's weight depends on the fit. Use fit, or fit_source for rows that are not in memory"
)
_CORE_LINKS = ("identity", "logit", "probit", "cloglog", "log", "inverse")


class Likelihood(NamedTuple):
    """A family and its link. In the forecasts of `PerGroup`, the numbers differ by row."""

    name: str = GAUSSIAN
    link: str = "identity"
    shape: Any = 0.0  # a negative binomial's θ or a Tweedie's power, or 0 if that is to be learned
    dispersion: Any = 1.0

    @classmethod
    def of(cls, family: object, link: object, power: object = None) -> "Likelihood":
        """Check an estimator's parameters."""
        if link is None and power is None and type(family) is str and family in LINKS:
            return cls(family, LINKS[family][0])
        name = choice(family, "family", list(LINKS))
        if link is not None and link not in LINKS[name]:
            links = " or ".join(f'"{each}"' for each in LINKS[name])
            problem = f" must be {links} for the {name} family, not {link!r}"
            raise ValueError(Message(Option("link"), problem))
        if power is not None and name != TWEEDIE:
            raise ValueError(Message(Option("power"), " needs ", Option("family"), ' "tweedie"'))
        shape = 0.0 if power is None else number(power, "power", above=1, below=2)
        return cls(name, str(link or LINKS[name][0]), shape)

    @property
    def is_gaussian(self) -> bool:
        return self.name == GAUSSIAN

    def require_gaussian(self, call: str, reason: str) -> None:
        if self.name != GAUSSIAN:
            raise ValueError(
                f"{call} is for Gaussian fits, and not the {self.name} family: {reason}"
            )

    @property
    def learns_dispersion(self) -> bool:
        return self.name in (GAMMA, TWEEDIE)

    @property
    def is_canonical(self) -> bool:
        """Whether a row's curvature is the same whatever its y."""
        return self.link in ("logit", "inverse") or self.name == POISSON

    @property
    def core_link(self) -> int:
        return _CORE_LINKS.index(self.link)

    @property
    def core(self) -> tuple[str, int, float, float]:
        return self.name, _CORE_LINKS.index(self.link), self.shape, self.dispersion

    def linear(self, means: Floats) -> Floats:
        return _core.links_of(self.core_link, means)

    def means(self, eta: Floats) -> Floats:
        return np.where(np.isnan(eta), np.nan, _core.means_of(self.core_link, eta))

    def variances(self, means: Floats) -> Floats:
        """Return the variance of y at these means. A binomial's is that of one trial."""
        if self.name == BINOMIAL:
            return means * (1 - means)
        if self.name == NEGATIVE_BINOMIAL:
            return means + means**2 / self.shape
        power = {POISSON: 1, GAMMA: 2}.get(self.name, self.shape)
        variances: Floats = self.dispersion * means**power
        return variances


class Observed(NamedTuple):
    """Sums over the rows that tell whether two fits had the same y."""

    rows: float = 0.0
    trials: float = 0.0
    total: float = 0.0

    def size(self, likelihood: Likelihood) -> float:
        """Return how many observations the rows amount to. Each trial or event is one."""
        return max(self.trials, self.total) if likelihood.name == POISSON else self.trials


class FittedFamily(NamedTuple):
    """A Gaussian fit has one only if it has an offset."""

    likelihood: Likelihood
    # What gave each row's offset and trials: a column's name, or else that of the argument.
    columns: Mapping[str, str] = MappingProxyType({})
    deviance: float = math.nan
    log_likelihood: float = math.nan
    observed: Observed = Observed()
    # A row's variance is the family's times a + b x its size, as in the core's glm/dispersion.hpp.
    # It is None unless the residuals were checked.
    excess: tuple[Any, Any] | None = None
    mean_square: float = 1.0  # of Pearson's residuals, if they departed from the family
    silent: Mapping[str, Keys] = MappingProxyType({})  # absorbed levels that were left out
    n_silent_rows: float = 0.0
    is_held_back: bool = False  # a weak prior was added, because the rows are separated
    uses_quadrature: bool = False

    @property
    def departs(self) -> bool:
        if self.excess is None:
            return False
        return bool(np.any(self.excess[0] != 1) or np.any(self.excess[1] != 0))

    def link_variance(self) -> float:
        """Return the noise's variance on the scale of η (Nakagawa and others, 2017)."""
        likelihood, mean = self.likelihood, self.observed.total / self.observed.trials
        if likelihood.name == BINOMIAL:
            return {"logit": math.pi**2 / 3, "probit": 1.0, "cloglog": math.pi**2 / 6}[
                likelihood.link
            ]
        relative = float(likelihood.variances(np.array([mean]))[0]) / mean**2
        return relative / mean**2 if likelihood.link == "inverse" else math.log1p(relative)

    def facts(self) -> dict[str, float]:
        """Return the figures that a summary gives to the family."""
        name, _, shape, dispersion = self.likelihood
        facts = {"deviance": self.deviance, "log-likelihood": self.log_likelihood}
        if name in (NEGATIVE_BINOMIAL, TWEEDIE):
            facts["theta" if name == NEGATIVE_BINOMIAL else "power"] = shape
        if self.likelihood.learns_dispersion or self.departs:
            facts["dispersion"] = dispersion * self.mean_square
        return facts

    def notes(self, labels: tuple[str, ...]) -> list[str]:
        name, link, *_ = self.likelihood
        success = f". A success is {labels[-1]!r}" if labels else ""
        notes = [] if name == GAUSSIAN else [f"Family: {name}, with the {link} link{success}"]
        if self.departs:
            notes.append(
                f"Noise: the rows do not vary as the {name} family says, so errors and intervals "
                "follow the residuals."
            )
        elif self.excess:
            notes.append("Noise: the residuals agree with the family.")
        if self.silent:
            counts = ", ".join(f"{len(keys):,} of {name}" for name, keys in self.silent.items())
            notes.append(
                f"Left out: {self.n_silent_rows:,.0f} rows in absorbed levels whose outcome never "
                f"varies ({counts})"
            )
        if self.is_held_back:
            notes.append("Some features separate the outcomes, so only a weak prior bounds them.")
        if self.uses_quadrature:
            notes.append("The groups are small, so their effects were integrated by quadrature.")
        return notes

    def state(self) -> State:
        return self._asdict() | {
            "likelihood": list(self.likelihood),
            "columns": dict(self.columns),
            "observed": list(self.observed),
            "excess": self.excess and list(self.excess),
            "silent": [[name, keys.state()] for name, keys in self.silent.items()],
        }

    @classmethod
    def from_state(cls, state: State) -> "FittedFamily":
        likelihood, observed = Likelihood(*state["likelihood"]), Observed(*state["observed"])
        parts: dict[str, Any] = {
            "likelihood": likelihood,
            "columns": dict(state["columns"]),
            "observed": observed,
            "excess": state["excess"] and tuple(state["excess"]),
            "silent": {name: Keys.from_state(keys) for name, keys in state["silent"]},
        }
        family = cls(**state | parts)
        sizes = (*likelihood[2:], *observed, *(family.excess or ()), family.mean_square)
        numbers = (*sizes, family.deviance, family.log_likelihood, family.n_silent_rows)
        require_intact(
            likelihood.link in LINKS.get(likelihood.name, ())
            and all(type(value) is float for value in numbers)
            and all(0 <= size < math.inf for size in sizes)
            and (family.excess is None or len(family.excess) == 2)
            and family.columns.keys() <= {"offset", "trials"}
            and all(type(name) is str for name in (*family.columns.values(), *family.silent)),
            "the family",
        )
        return family
