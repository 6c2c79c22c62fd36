"""Generated hierarchical data, hard cases among them, and lme4's criterion for each."""

import subprocess
from typing import NamedTuple

import numpy as np
import pandas as pd
from install_peers import RSCRIPT

import bayeslin as bl


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    groups: dict  # each factor's codes, from 0
    varying: dict
    method: str = "reml"
    covariance: str = "full"

    def fit(self, weights=None, **options):
        options = {"method": self.method, "covariance": self.covariance} | options
        model = bl.HierarchicalRegression(self.varying, **options)
        return model.fit(self.X, self.y, weights, groups=self.groups)

    def terms(self, groups=None):
        """As the reference takes them."""
        return [(codes, self.varying[name]) for name, codes in (groups or self.groups).items()]

    def formula(self):
        parts = ["1", *(f"x{j}" for j in range(self.X.shape[1]))]
        bar = "|" if self.covariance == "full" else "||"
        for name, slopes in self.varying.items():
            own = " + ".join(["1", *(f"x{j}" for j in slopes)])
            parts.append(f"({own} {bar if slopes else '|'} {name})")
        return "y ~ " + " + ".join(parts)


def generate(rng, groups, varying, d=3, roots=None, noise=1.0):
    """`roots` maps a factor to a root of its Ψ. By default that is drawn, and well conditioned."""
    groups = {name: np.unique(own, return_inverse=True)[1] for name, own in groups.items()}
    n = len(next(iter(groups.values())))
    X = rng.normal(size=(n, d)) + rng.normal(size=d)
    y = 1 + X @ rng.normal(size=d) + noise * rng.normal(size=n)
    for name, codes in groups.items():
        q = 1 + len(varying[name])
        root = (roots or {}).get(name, np.eye(q) + 0.3 * rng.normal(size=(q, q)))
        effects = rng.normal(size=(codes.max() + 1, root.shape[1])) @ root.T
        y += (np.c_[np.ones(n), X[:, varying[name]]] * effects[codes]).sum(axis=1)
    return Case(X, y, groups, varying)


def layouts(rng, n):
    """Factors of every arrangement, with the slopes that vary by each."""
    inner = rng.integers(0, n // 3, n)
    few, some = rng.integers(0, 6, n), rng.integers(0, 11, n)
    return {
        "intercepts": ({"a": some}, {"a": []}),
        "slopes": ({"a": some}, {"a": [2, 0]}),
        "crossed": ({"a": few, "b": inner, "c": some}, {"a": [1], "b": [], "c": []}),
        "crossed slopes": ({"a": few, "b": some}, {"a": [0], "b": [1]}),
        "nested": ({"a": inner // 2, "b": inner}, {"a": [0], "b": []}),
        "nested and crossed": (
            {"a": inner, "b": few, "c": inner // 2},
            {"a": [], "b": [], "c": [1]},
        ),
    }


HARD = (
    "unbalanced",
    "singletons",
    "correlated",
    "no variance",
    "few groups",
    "units",
    "far",
    "wide",
)


def hard_case(rng, kind):
    count = rng.integers(3, 8) if kind == "few groups" else rng.integers(12, 50)
    sizes = rng.integers(4, 15, count)
    if kind == "unbalanced":
        sizes = np.r_[200, np.minimum(1 + (3 * rng.pareto(1, count)).astype(int), 200)]
    if kind == "singletons":
        sizes = np.r_[sizes + 8, np.ones(2 * count, dtype=int)]
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    groups, varying = (
        {"a": codes},
        {"a": [[], [0], [0], [0, 1]][rng.integers(kind == "correlated", 4)]},
    )
    if (second := rng.integers(4)) < 2 and kind != "few groups":
        groups["b"] = codes // 3 if second else rng.integers(0, 9, len(codes))
        varying["b"] = [[], [1]][rng.integers(2)]
    q = 1 + len(varying["a"])
    root = rng.normal(size=(q, 1 if kind == "correlated" else q)) * 10 ** rng.uniform(-1, 0.7)
    root *= {"no variance": rng.integers(0, 2, (q, 1)), "wide": 300}.get(kind, 1)
    case = generate(rng, groups, varying, roots={"a": root})
    scale = 10 ** rng.uniform(-4, 6, 3) if kind == "units" else 1
    shift = 10 ** rng.uniform(1, 4, 3) if kind == "far" else 0
    return case._replace(
        X=case.X * scale + shift,
        method=["reml", "ml"][rng.integers(2)],
        covariance=["full", "full", "diagonal"][rng.integers(3)],
    )


_LMER = """
jobs <- read.csv("jobs.csv")
control <- lme4::lmerControl(calc.derivs = FALSE, check.nobs.vs.nRE = "ignore")
for (i in seq_len(nrow(jobs))) {
  table <- read.csv(paste0(i, ".csv"))
  fit <- try(lme4::lmer(jobs$formula[i], table, REML = jobs$method[i] == "reml", control = control))
  cat(if (inherits(fit, "try-error")) "nan" else sprintf("%.17g", -2 * logLik(fit)), "\\n")
}
"""


def lme4_criteria(cases, folder):
    """NaN where lme4 fails."""
    for number, case in enumerate(cases, 1):
        table = pd.DataFrame(case.X).add_prefix("x").assign(y=case.y, **case.groups)
        table.to_csv(folder / f"{number}.csv", index=False)
    jobs = [{"formula": case.formula(), "method": case.method} for case in cases]
    pd.DataFrame(jobs).to_csv(folder / "jobs.csv")
    (folder / "fit.R").write_text(_LMER)
    done = subprocess.run([RSCRIPT, "fit.R"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return np.array(done.stdout.split(), dtype=float)
