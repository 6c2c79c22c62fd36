"""`priors=`: what a user states of single terms and coefficients."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from bayeslin._base.arguments import number
from bayeslin._columns.schema import Column, FeatureSet, missing_column

FLAT = "flat"
SIGNS = {"positive": 1, "negative": -1}
_LEAST_STD = 1e-150  # whose precision is still a float


class Stated(NamedTuple):
    """Each dict is by feature."""

    normals: dict[int, tuple[float, float]]  # a mean and a precision, which is 0 for a flat prior
    signs: dict[int, int]
    # A level's prior is on its difference from the first, so that one is held at zero.
    baselines: list[int]
    intercept: tuple[float, float] | None  # its mean and variance


def checked(priors: object) -> dict[str, Any]:
    """Return each key's kind of prior, or its mean and std."""
    if not isinstance(priors, Mapping):
        raise TypeError(
            f'priors must be "flat", or a dict from terms to priors, not {type(priors).__name__}'
        )
    return {str(name): _checked_prior(name, value) for name, value in priors.items()}


def _checked_prior(name: object, value: Any) -> Any:
    if isinstance(value, str) and value in (FLAT, *SIGNS):
        return value
    if isinstance(value, str | Mapping) or not hasattr(value, "__len__") or len(value) != 2:
        raise ValueError(
            f'the prior of {name!r} must be (mean, std), "flat", "positive" or "negative", not '
            f"{value!r}"
        )
    mean, std = value
    return (
        number(mean, f"the prior mean of {name!r}"),
        number(std, f"the prior std of {name!r}", above=_LEAST_STD, below=1 / _LEAST_STD),
    )


def note_of(priors: Mapping[str, Any]) -> str:
    texts = (
        f"{name} {prior if isinstance(prior, str) else '{:g} ± {:g}'.format(*prior)}"
        for name, prior in priors.items()
    )
    return f"Priors: {', '.join(texts)}"


def stated_of(priors: Mapping[str, Any], features: FeatureSet, has_constant: bool) -> Stated:
    """A coefficient's own prior overrides that of its term."""
    terms, coefficients, baselines = _places(features, has_constant)
    found = Stated({}, {}, [], None)
    for name in sorted(priors, key=lambda name: name not in terms):
        prior = priors[name]
        if name == "intercept" and name not in terms:
            if prior in SIGNS:
                raise ValueError("the intercept takes no sign. State its mean and std")
            found = found._replace(intercept=None if prior == FLAT else (prior[0], prior[1] ** 2))
            if prior != FLAT:  # it is for a row at all the baselines, as in the summary
                found.baselines.extend(set(baselines.values()).difference(found.baselines))
            continue
        for j in _features_named(name, terms, coefficients, features):
            found.normals.pop(j, None)
            found.signs.pop(j, None)
            if prior in SIGNS:
                found.signs[j] = SIGNS[prior]
            else:
                found.normals[j] = (0.0, 0.0) if prior == FLAT else (prior[0], prior[1] ** -2)
            if j in baselines and baselines[j] not in found.baselines:
                found.baselines.append(baselines[j])
    return found


def _places(
    features: FeatureSet, has_constant: bool
) -> tuple[dict[str, list[int]], dict[str, int], dict[int, int]]:
    """Return the features of each plain term and coefficient, and each level's baseline."""
    design, compared = features.design, features.without_first_levels(has_intercept=has_constant)
    columns = features.columns or [Column(name) for name in features.coef_names]
    terms, coefficients, baselines = dict[str, list[int]](), dict[str, int](), dict[int, int]()
    first = 0
    for column in columns:
        places = list(range(first, first := first + column.width))
        if design and (term := design.terms.get(column.name)) and term.smooth:
            continue
        if column.name in compared.baselines and not column.drops_first:
            baseline, *places = places
            baselines |= dict.fromkeys(places, baseline)
        terms[column.name] = places
        coefficients |= {features.coef_names[j]: j for j in places}
        if design and column.levels and (source := design.source_of(column.name)):
            terms.setdefault(source, places)  # year stands for C(year)
    return terms, coefficients, baselines


def _features_named(
    name: str, terms: Mapping[str, list[int]], coefficients: Mapping[str, int], features: FeatureSet
) -> list[int]:
    if name in terms:
        return terms[name]
    if name in coefficients:
        return [coefficients[name]]
    if name in features.terms:
        raise ValueError(
            f"{name} learns its own prior. For a curve that only rises or only falls, give s() a "
            "shape"
        )
    if name in [
        f"{column.name}={column.levels[0]}" for column in features.columns if column.levels
    ]:
        raise ValueError(f"{name!r} is the baseline, so it takes no prior. Name the other levels")
    error = missing_column(
        name, [*{**terms, **coefficients}], "the model", kind="term or coefficient"
    )
    raise ValueError(f"in priors: {error}")
