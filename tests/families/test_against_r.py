"""Generated designs, fitted here and by R's glm, MASS, glmmTMB, mgcv, fixest and glmnet."""

import numpy as np
import pytest
from family_cases import TEXTBOOK, table
from helpers import close, parameters
from in_r import in_r

import bayeslin as bl

pytestmark = pytest.mark.usefixtures("with_r")


def test_glm_has_the_same_coefficients_and_errors(rng, tmp_path):
    formula, tight = "y ~ x + z + c + offset(o)", "control = glm.control(1e-14, 100)"
    fits = {
        ("binomial", "logit"): "glm(f, binomial",
        ("binomial", "probit"): 'glm(f, binomial("probit")',
        ("binomial", "cloglog"): 'glm(f, binomial("cloglog")',
        ("poisson", "log"): "glm(f, poisson",
        ("gamma", "log"): 'glm(f, Gamma("log")',
        ("gamma", "inverse"): "glm(f, Gamma",
        ("negative-binomial", "log"): "MASS::glm.nb(f",
    }
    tables = [table(rng, family, 500, link) for family, link in fits]
    calls = [
        f"f <- {formula}; m <- {fit}, d, {tight}); c(coef(summary(m))[, 1:2], deviance(m))"
        for fit in fits.values()
    ]
    answers = in_r(tmp_path, tables, calls)
    for (family, link), rows, expected in zip(fits, tables, answers, strict=True):
        model = bl.fit(formula, rows, family=family, link=link, **TEXTBOOK)
        summary = model.summary()
        close(summary.coef, expected[:5], 1e-6)
        close(summary.stderr, expected[5:10], 1e-6)
        close(model.deviance_, expected[10], 1e-6)


def test_the_laplace_criterion_is_never_worse_than_glmmtmbs(rng, tmp_path):
    families = {
        ("binomial", "logit"): "binomial",
        ("binomial", "probit"): 'binomial("probit")',
        ("binomial", "cloglog"): 'binomial("cloglog")',
        ("poisson", "log"): "poisson",
        ("negative-binomial", "log"): "glmmTMB::nbinom2",
        ("gamma", "log"): 'Gamma("log")',
        ("tweedie", "log"): "glmmTMB::tweedie",
    }
    terms = ["(1 | g)", "(1 + x | g)", "(1 | g) + (1 | h)", "(1 | h/c)"]
    cases = [(*pair, f"y ~ x + z + {term}") for pair in families for term in terms]
    tables = [table(rng, family, 600, link, spread=0.7) for family, link, _ in cases]
    calls = [
        f"2 * glmmTMB::glmmTMB({formula}, d, {families[family, link]})$fit$objective"
        for family, link, formula in cases
    ]
    gaps, answers = {}, in_r(tmp_path, tables, calls)
    for (family, link, formula), rows, (theirs,) in zip(cases, tables, answers, strict=True):
        model = bl.fit(formula, rows, family=family, link=link, method="ml", **TEXTBOOK)
        gaps[family, link, formula] = -2 * model.log_likelihood_ - theirs
    assert {case: gap for case, gap in gaps.items() if not -0.1 < gap < 1e-3} == {}


def test_curves_are_as_close_to_the_truth_as_mgcvs(rng, tmp_path):
    families = {"binomial": "binomial", "poisson": "poisson", "gamma": 'Gamma("log")'}
    tables = [table(rng, family, 3000, bend=0.8) for family in families]
    calls = [
        f'predict(mgcv::gam(y ~ x + c + s(z, bs = "cr", k = 20), {name}, d, method = "REML"))'
        for name in families.values()
    ]
    for family, rows, theirs in zip(families, tables, in_r(tmp_path, tables, calls), strict=True):
        truth = 0.2 + 0.5 * rows.x - 0.3 * rows.z + 0.3 * (rows.c == "b") + 0.8 * np.sin(2 * rows.z)
        ours = bl.fit("y ~ x + c + s(z)", rows, family=family).predict(rows, scale="link")
        assert np.std(ours - truth) < 1.1 * np.std(theirs - truth)


def test_fixest_has_the_same_absorbed_fit_and_clustered_errors(rng, tmp_path):
    families = ["binomial", "poisson"]
    tables = [table(rng, family, 2000, spread=1.2, n_groups=200) for family in families]
    calls = [
        f"m <- fixest::feglm(y ~ x + z | g + h, d, {family}, cluster = ~g, glm.tol = 1e-12, "
        'fixef.tol = 1e-10, fixef.rm = "infinite_coef"); c(coef(m), fixest::se(m))'
        for family in families
    ]
    for family, rows, expected in zip(families, tables, in_r(tmp_path, tables, calls), strict=True):
        model = bl.fit("y ~ x + z", rows, family=family, absorb=["g", "h"], cluster="g", **TEXTBOOK)
        close(model.coef_, expected[:2], 1e-6)
        close(model.stderr_, expected[2:], 1e-4)


def test_glmnet_has_the_same_elastic_net(rng, tmp_path):
    families, columns = ["binomial", "poisson"], ["x", "z", "o", "h"]
    tables = [table(rng, family, 400) for family in families]
    calls = [
        'x <- as.matrix(d[c("x", "z", "o", "h")]); as.matrix(coef(glmnet::glmnet('
        f'x, d$y, "{family}", alpha = 0.5, lambda = 0.05, thresh = 1e-14)))'
        for family in families
    ]
    for family, rows, expected in zip(families, tables, in_r(tmp_path, tables, calls), strict=True):
        model = bl.ElasticNet(0.05, family=family, standardize=True, tol=1e-13)
        close(parameters(model.fit(rows[columns], rows.y)), expected, 1e-5)
