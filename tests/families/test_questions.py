"""What users ask of a family's fit: classes, diagnoses, comparisons, plots and commands."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from family_cases import FAMILIES, draw, table
from helpers import close
from sklearn.metrics import d2_tweedie_score, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import bayeslin as bl
from bayeslin._cli import main


def kinds(model, rows, **options):
    return [finding.kind for finding in bl.diagnose(model, rows, **options).findings]


@pytest.mark.filterwarnings("ignore")
def test_the_classifier_passes_scikit_learns_checks():
    results = check_estimator(bl.BayesianClassifier(), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(r["status"] == "passed" for r in results) > 40


@pytest.mark.parametrize("labels", [(-1, 1), (1.0, 2.0), (False, True), ("b10", "b9")])
def test_the_classifier_is_the_binomial_fit_under_any_labels(rng, labels, tmp_path):
    rows = table(rng, "binomial")
    X, y = rows[["x", "z", "c"]], np.array(labels)[rows.y.astype(int)]
    bl.save(bl.BayesianClassifier().fit(X, y), tmp_path / "model")
    model, chances = bl.load(tmp_path / "model"), bl.fit("y ~ x + z + c", rows).predict(rows)
    assert model.classes_.tolist() == list(labels)
    close(model.predict_proba(X), np.c_[1 - chances, chances])
    assert model.predict(X).tolist() == [labels[int(chance > 0.5)] for chance in chances]
    close(model.score(X, y), np.mean(model.predict(X) == y))
    assert not bl.diagnose(model, X, y).findings
    areas = cross_val_score(bl.BayesianClassifier(), X, y, scoring="roc_auc")
    assert abs(areas.mean() - roc_auc_score(rows.y, chances)) < 0.02


def test_the_score_is_the_share_of_deviance_explained(rng):
    for family, power in [("poisson", 1), ("gamma", 2)]:
        rows = table(rng, family)
        model = bl.fit("y ~ x + z", rows, family=family)
        expected = d2_tweedie_score(rows.y, model.predict(rows), sample_weight=rows.w, power=power)
        close(model.score(rows, sample_weight=rows.w), expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_right_model_has_no_findings_and_a_gaussian_one_is_told_its_family(rng, family):
    samples = [table(rng, family) for _ in range(20)]
    found = [kinds(bl.fit("y ~ x + z + c", rows, family=family), rows) for rows in samples]
    assert sum(map(bool, found)) <= 2
    report = bl.diagnose(
        bl.fit("y ~ x + z", samples[0], family="gaussian", noise="constant"), samples[0]
    )
    assert report.findings[0].kind == "wrong-family"
    assert family.replace("negative-binomial", "poisson") in report.findings[0].remedy
    assert family == "gamma" or "logarithm" not in str(report)


def test_calibration_dispersion_and_zeros_are_checked(rng):
    rows = table(rng, "binomial", 5000)
    model = bl.fit("y ~ x + z", rows)
    assert "calibration" in kinds(model, rows.assign(x=3 * rows.x))

    rows = table(rng, "negative-binomial", 5000)
    textbook = bl.fit("y ~ x + z + c", rows, family="poisson", noise="constant")
    assert "dispersion" in kinds(textbook, rows)
    assert kinds(bl.fit("y ~ x + z + c", rows, family="poisson"), rows) == []

    rows["y"] = draw(rng, "poisson", (2 + 0.3 * rows.x).to_numpy()) * (rng.random(5000) < 0.8)
    assert "excess-zeros" in kinds(bl.fit("y ~ x", rows, family="poisson"), rows)


def test_families_are_compared_only_where_their_evidences_can_be(rng):
    rows = table(rng, "negative-binomial")

    def compared(**fits):
        return bl.compare({name: bl.fit(f, rows, family=kind) for name, (f, kind) in fits.items()})

    full, short = "y ~ x + z + c", "y ~ x"
    counts = "negative-binomial"
    assert compared(a=(full, "poisson"), b=(full, counts), c=(short, counts)).best == "b"
    assert compared(a=(full, counts), b=(f"{full} + o + w + C(h)", counts)).best == "a"
    with pytest.raises(ValueError, match="different kinds of number"):
        compared(a=(full, "poisson"), b=(full, "gaussian"))
    with pytest.raises(ValueError, match="exaggerates"):
        compared(a=(full, "poisson"), b=(short, "poisson"))
    rows = table(rng, "binomial", spread=0.7)
    assert compared(a=(full, "binomial"), b=(f"{full} + C(g)", "binomial")).best == "b"
    with pytest.raises(ValueError, match="other rows"):
        bl.compare({"a": bl.fit(short, rows), "b": bl.fit(short, rows.assign(y=1 - rows.y))})


def test_plots_are_on_the_scale_of_the_outcome(rng):
    rows = table(rng, "binomial", 20_000, bend=1)
    model = bl.fit("y ~ s(z)", rows)
    predicted, observed = bl.plot.reliability(model, rows).lines[0].get_data()
    assert len(predicted) == 20
    assert np.abs(predicted - observed).max() < 0.05
    z, chances = bl.plot.curves(model)[0].lines[0].get_data()
    close(chances, model.predict({"z": z}))
    draws = bl.plot.predictive(model, np.linspace(-2, 2), rng=0).lines
    assert np.abs(draws[1].get_ydata() - draws[0].get_ydata()).max() < 0.1
    with pytest.raises(ValueError, match="reliability"):
        bl.plot.calibration(model, rows)
    rows = table(rng, "gamma")
    model = bl.fit("y ~ x + z + c", rows, family="gamma")
    levels, covered = bl.plot.calibration(model, rows).lines[0].get_data()
    assert np.abs(levels - covered).max() < 0.04
    assert bl.plot.residuals(model, rows).get_ylabel() == "residual"
    plt.close("all")


@pytest.mark.parametrize(
    ("family", "flags", "options"),
    [
        ("labels", [], {}),
        ("poisson", ["--family", "poisson", "--offset", "o"], {"family": "poisson", "offset": "o"}),
        (
            "trials",
            ["--family", "binomial", "--trials", "w"],
            {"family": "binomial", "trials": "w"},
        ),
        ("gamma", ["--family", "gamma", "--absorb", "g"], {"family": "gamma", "absorb": "g"}),
    ],
)
@pytest.mark.parametrize("has_formula", [False, True])
def test_the_command_line(rng, tmp_path, capfd, family, flags, options, has_formula):
    rows = table(rng, family if family in FAMILIES else "binomial")
    if family == "labels":
        rows["y"] = np.where(rows.y, "yes", "no")
    data, saved = str(tmp_path / "rows.csv"), str(tmp_path / "model")
    rows.to_csv(data, index=False)
    expected = bl.fit("y ~ x + c", rows, **options)

    def run(*arguments):
        assert main(arguments) == 0, capfd.readouterr().err
        return capfd.readouterr().out

    terms = ["--formula", "y ~ x + c"] if has_formula else ["--target", "y", "--features", "x,c"]
    assert f"Family: {expected.family}" in run("fit", data, *terms, *flags, "-o", saved)
    written = pd.read_csv(io.StringIO(run("predict", saved, data)))
    close(written["mean"], expected.predict(rows), 1e-7)  # each fit is within 1e-4 errors
    scores = run("score", saved, data)
    assert "mean deviance" in scores
    deviance = scores.split()[-1 if family == "labels" else -2]  # the coverage may follow
    close(float(deviance), expected.deviance_ / len(rows), 1e-5)
    assert "on 1,500 rows" in run("diagnose", saved, data)
