"""Carrying on from a Bayesian fit, with more rows or as a stream."""

import numpy as np
from numpy.typing import ArrayLike

from bayeslin import _core
from bayeslin._columns.inputs import read_chunk
from bayeslin._columns.weights import AUTO, COUNTS
from bayeslin._results.accuracy import check_digits
from bayeslin._results.estimates import DenseEstimate
from bayeslin._results.fit import Fit
from bayeslin._results.moments import NamedMoments, with_chunk
from bayeslin._results.weights import with_design_effect


def _require_plain(fit: Fit, user: str, *, takes_family: bool = False) -> None:
    fit.require_plain_posterior(f"carrying on with {user}")
    design = fit.schema.features.design
    if fit.takes("offset") or (design and design.parsed.offsets):
        raise ValueError(f"{user} takes no offset, so it cannot carry on from this fit")
    if not takes_family:
        advice = "fit again on all the rows, or use OnlineRegression.from_posterior"
        fit.require_no_family(f"carrying on with {user}", advice)
    if fit.noise.parts:
        raise ValueError(
            f'{user} cannot carry on from noise="{fit.noise.kind}": that fit weighs each row '
            "by what all the rows say. Fit again on all of them, or use constant noise"
        )
    if role := fit.estimate.role:
        raise ValueError(
            f"{user} cannot carry on from a fit with {role}: new rows would move the levels' "
            "effects too. Fit again on all the rows, or make the factors categorical features"
        )


def only_posterior(fit: Fit, user: str, *, takes_family: bool = False) -> _core.Posterior:
    """Return the core's posterior that `user` carries on from, or raise if there is no such one."""
    parts = fit.unchecked().dense.posteriors
    if len(parts) > 1:
        raise ValueError(f"{user} takes one target, but this posterior has {len(parts)}")
    _require_plain(fit, user, takes_family=takes_family)
    return parts[0]


def start_stream(
    fit: Fit, options: _core.StreamOptions | None = None, drift: ArrayLike = ()
) -> _core.Stream:
    """Return a stream whose prior is this fit. By default it forgets nothing."""
    part = only_posterior(fit, "a stream", takes_family=options is not None)
    noise = None if part.learns_noise else part.noise_variance
    options = options or _core.StreamOptions(part.has_intercept, False, noise, None, None)
    return _core.Stream.from_posterior(part, fit.stream_prior, options, np.asarray(drift, float))


def updated(fit: Fit, X: object, y: object, sample_weight: object, noise_scale: object) -> Fit:
    """Return the fit of these rows together with the earlier ones, under the same prior."""
    _require_plain(fit, "update")
    fit = fit.unchecked()  # the earlier residuals are gone
    if fit.errors:
        raise ValueError(
            "update cannot carry on from robust errors, which need the residuals of all the rows. "
            "Fit again on all of them"
        )
    chunk = read_chunk(
        X,
        y,
        sample_weight,
        fit.schema,
        forecasts=True,
        sparse="csr",
        owner="the posterior",
        rules=fit.rules,
        noise_scale=noise_scale,
    ).fitted_rows()
    if not fit.moments:
        stream = start_stream(fit)
        stream.run(chunk.data, False)
        part, prior = stream.posterior()
        return fit._replace(estimate=DenseEstimate([part]), stream_prior=prior)
    fit.dense.refuse_moved_constants(chunk)
    past = NamedMoments(fit.moments, fit.schema, fit.weights)
    both = with_chunk(past, chunk.summable()) or past
    moments, _, weights = both.as_kind(_weight_kind(fit))
    priors = [_core.Priors.behind(part) for part in fit.dense.posteriors]
    parts = _core.fit_dense(moments, fit.estimate.has_intercept, priors)
    check_digits([part.accuracy for part in parts], precise=moments.precise)
    details = {name: value for name, value in fit.details.items() if name != "edf"}
    fit = fit._replace(estimate=DenseEstimate(parts), moments=moments, details=details)
    return with_design_effect(fit, weights)


def _weight_kind(fit: Fit) -> str:
    """New weights are of the fit's kind. A textbook posterior takes them as they are given."""
    if fit.weights:
        return fit.weights.weighting.kind
    is_textbook = fit.stated_prior is not None and not fit.dense.posteriors[0].learns_noise
    return COUNTS if is_textbook else AUTO
