"""A batch fit with any set of features, done as a user would, and checked against a plainer way."""

from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
from helpers import close, coverage
from matplotlib.figure import Figure
from scipy import sparse

import bayeslin as bl

ESTIMATORS = {
    "BayesianRegression": {},
    "LeastSquares": {},
    "Ridge": {"alpha": 0.1},
    "Lasso": {"alpha": 0.002, "tol": 1e-12},
    "ModelAverage": {},
    "HierarchicalRegression": {},
}
PARAMETERS = {
    "ARD": {"prior_precision": "ard"},
    "intercept_prior": {"intercept_prior": (1.0, 4.0)},
    "varying noise": {"noise": "varying"},
    "student noise": {"noise": "student"},
    "robust errors": {"covariance": "HC1", "weight_kind": "counts"},
    "missing": {"missing": "drop"},
    "unseen": {"unseen": "average"},
}
COLUMNS = {"noise_scale": "bar", "absorb": "shop", "cluster": "week"}
# These make another model. Every other feature is another way to get, or to use, the same one.
OF_THE_MODEL = {*PARAMETERS, "noise_scale", "cluster", "spline", "Conformal"} - {
    "missing",
    "unseen",
}
IN_THE_ROWS = {"noise_scale", "varying noise", "sparse", "spline", "formula", "missing"}
IN_THE_ROWS |= {"groups", "absorb", "PerGroup"}
FROM_MOMENTS = "from moments"  # and so with no check of the residuals
TOWNS, SPLINE = ["Bath", "Hull", "York"], "s({}, knots=[0, 0.4, 0.8, 1.2, 1.6, 2])"
N, GAPS, NOISE, SLIP = 240, [3, 50, 200], 0.2, 0.7


@cache
def made_rows(seed, has):
    """Each feature that changes the model gets something in the rows that only it can follow."""
    rng = np.random.default_rng(seed)
    x, z, town, shop = rng.uniform(0, 2, N), rng.normal(size=N), *rng.integers(0, 3, (2, N))
    bar = np.where(rng.random(N) < 0.1, 50.0, 1.0)
    errors = NOISE * rng.normal(size=N) * (bar if "noise_scale" in has else 1)
    errors *= 0.4 + 0.6 * x if "varying noise" in has else 1
    errors[0] = SLIP
    truth = 1 + x - z + 0.5 * town * ("sparse" not in has) + np.sin(4 * x) * ("spline" in has)
    truth += x * z * ("formula" in has) + shop * bool(has & {"groups", "absorb", "PerGroup"})
    rows = pd.DataFrame({"x": x, "z": z, "town": np.array(TOWNS)[town], "shop": shop})
    rows = rows.assign(week=np.arange(N) // 8, bar=bar, count=rng.integers(1, 4, N), truth=truth)
    rows.loc[0, ["bar", "count"]] = 1
    rows = rows.assign(y=truth + errors, other=errors[::-1] * ("noise_scale" not in has) - truth)
    rows["other"] += NOISE * rng.normal(size=N)
    if "missing" in has and seed == 0:
        rows.loc[GAPS[:2], "z"] = rows.loc[GAPS[2], "y"] = np.nan
    return rows.assign(size=np.exp(x), sales=np.exp(rows.y))


class Job:
    """An estimator and some features, on rows that suit them."""

    def __init__(self, estimator, features, folder=None):
        self.estimator, self.folder = estimator, folder
        self.has = has = frozenset(
            [*features, *["groups"] * (estimator == "HierarchicalRegression")]
        )
        self.rows, self.new = (made_rows(seed, has & IN_THE_ROWS) for seed in (0, 1))
        self.targets = ["y", "other"] if "targets" in has else "y"
        self.is_formula = bool(has & {"formula", "spline"})
        self.columns = {name: COLUMNS[name] for name in has & COLUMNS.keys()}
        self.columns |= {"groups": "shop"} if has & {"groups", "PerGroup"} else {}
        self.inputs = ["x", "z", "town"][: 2 if "sparse" in has else 3]

    def model(self):
        parameters = dict(ESTIMATORS[self.estimator])
        for name in self.has & PARAMETERS.keys():
            parameters |= PARAMETERS[name]
        model = getattr(bl, self.estimator)(**parameters)
        if FROM_MOMENTS in self.has and getattr(model, "noise", None) == "auto":
            model.noise = "constant"
        model = bl.PerGroup(model) if "PerGroup" in self.has else model
        return bl.Conformal(model) if "Conformal" in self.has else model

    def formula(self, *, with_groups=True):
        is_rich = "formula" in self.has
        x = "log(size)" if is_rich else "x"
        terms = [SPLINE.format(x) if "spline" in self.has else x, "center(z)" if is_rich else "z"]
        terms += self.inputs[2:] + [f"{x}:z"] * is_rich
        terms += ["(1 | shop)"] * ("groups" in self.has and with_groups)
        left = ["log(sales)" if is_rich else "y", *["other"] * ("targets" in self.has)]
        return f"{' + '.join(left)} ~ {' + '.join(terms)}"

    def X(self, rows):
        if "sparse" in self.has:
            return sparse.csr_array(rows[self.inputs].to_numpy())
        return rows if self.is_formula else rows[[*self.inputs, *{*self.columns.values()}]]

    def beside(self, rows, *names):
        """The arguments that give a value for each row: by name, or as arrays beside a matrix."""
        given = {name: self.columns[name] for name in self.columns.keys() & names}
        return {name: rows[own] for name, own in given.items()} if "sparse" in self.has else given

    def whole(self, rows):
        weights = [rows["count"]] if "weights" in self.has else []
        return self.X(rows), rows[self.targets], *weights

    def source(self, rows):
        if "sparse" in self.has:
            return self.X(rows)
        if "files" in self.has:
            paths = [self.folder / "first.csv", self.folder / "second.csv"]
            for j, path in enumerate(paths):
                rows[j * len(rows) // 2 : (j + 1) * len(rows) // 2].to_csv(path, index=False)
            return dd.read_csv(paths) if "Dask" in self.has else paths
        return dd.from_pandas(rows, npartitions=2) if "Dask" in self.has else rows

    def moments(self, rows):
        given = self.beside(rows, *self.columns)
        if not self.is_formula and not self.has & {"files", "Dask", "missing"}:
            X, y, *weights = self.whole(rows)
            if "groups" in given:
                return bl.GroupedMoments().update(X, y, given.pop("groups"), *weights, **given)
            return bl.Moments().update(X, y, *weights, **given)
        given |= {"by": given.pop("groups")} if "groups" in given else {}
        given |= {"weight": "count"} if "weights" in self.has else {}
        given |= PARAMETERS["missing"] if "missing" in self.has else {}
        if self.is_formula:
            return bl.scan(self.source(rows), formula=self.formula(with_groups=False), **given)
        return bl.scan(self.source(rows), self.targets, features=self.inputs, **given)

    def fitted(self, rows):
        model, has, later = self.model(), self.has, rows[N // 2 :]
        rows = rows[: N // 2] if "partial_fit" in has else rows
        options = self.columns | ({"weight": "count"} if "weights" in has else {})
        if "fit_moments" in has:
            model.fit_moments(self.moments(rows))
        elif self.is_formula:
            options.pop("groups" if "groups" in has else None, None)
            model = bl.fit(self.formula(), self.source(rows), model, **options)
        elif has & {"files", "Dask"}:
            model.fit_source(self.source(rows), self.targets, features=self.inputs, **options)
        else:
            fit = model.partial_fit if "partial_fit" in has else model.fit
            fit(*self.whole(rows), **self.beside(rows, *self.columns))
        if "partial_fit" in has:
            model.partial_fit(*self.whole(later), **self.beside(later, *self.columns))
        return model

    @property
    def has_intervals(self):
        return "Conformal" in self.has or self.estimator not in ("Ridge", "Lasso")

    def answer(self, model, rows):
        """The means, and the ends of the intervals if there are any."""
        X, keys = self.X(rows), self.beside(rows, "groups", "absorb")
        found = [model.predict(X, **keys)]
        if self.has_intervals:
            found += model.predict_interval(X, **keys, **self.beside(rows, "noise_scale"))
        return np.array(found)

    def by_hand(self, has):
        """From whole rows in memory, with columns made by hand, a target and a group at a time."""
        rows, new = self.rows.dropna(), self.new
        rows = rows.loc[rows.index.repeat(rows["count"] if "weights" in has else 1)]
        plain = Job(self.estimator, has & {*OF_THE_MODEL, "absorb", FROM_MOMENTS})
        plain.inputs = [*self.inputs, *["xz"] * ("formula" in has)]
        rows, new = (
            own.assign(xz=own.x * own.z, z=own.z - rows.z.mean() * ("formula" in has))
            for own in (rows, new)
        )
        is_flat = self.estimator == "LeastSquares"
        if "absorb" in has and is_flat and not has & {"cluster", "robust errors"}:
            plain.inputs.append(plain.columns.pop("absorb"))
            rows, new = (own.astype({"shop": "category"}) for own in (rows, new))
        found = np.empty((1 + 2 * plain.has_intervals, N, len(np.atleast_1d(self.targets))))
        for t, target in enumerate(np.atleast_1d(self.targets)):
            for shop in [[0], [1], [2]] if "PerGroup" in has else [[0, 1, 2]]:
                own, is_wanted = rows[rows.shop.isin(shop)], new.shop.isin(shop)
                model = plain.fitted(own.assign(y=own[target]))
                found[:, is_wanted, t] = plain.answer(model, new[is_wanted])
        return found if "targets" in has else found[..., 0]

    def first(self, values):
        return values[..., 0] if "targets" in self.has else values


@cache
def by_hand(estimator, has, without=None):
    return Job(estimator, has).by_hand(has - {without})


def run(estimator, features, folder):
    """Raises what the library does if it refuses the job, and AssertionError if it is wrong."""
    job = Job(estimator, features, folder)
    model, has, new = job.fitted(job.rows), job.has, job.new
    if "saving" in has:
        bl.save(model, folder / "model.npz")
        model = bl.load(folder / "model.npz")
    for name in sorted(has & USES.keys()):
        USES[name](job, model)
    essence = has & {*OF_THE_MODEL, *IN_THE_ROWS, "weights", "targets"}
    essence |= {FROM_MOMENTS} if has & {"fit_moments", "partial_fit", "PerGroup"} else set()
    found, expected = job.answer(model, new), by_hand(estimator, essence)
    # Conformal's folds are of the rows as they were given, so only exact errors can be compared.
    has_folds = "Conformal" in has and (
        estimator not in ("BayesianRegression", "LeastSquares", "Ridge")
        or has & {"PerGroup", "absorb", "sparse", "ARD", "varying noise", "student noise"}
    )
    count = 1 if has_folds else 3
    close(found[:count], expected[:count], 1e-6)
    assert np.std(job.first(found[0]) - new.truth) < NOISE / 2
    assert not job.has_intervals or 0.8 < coverage(job.first(found)[1:], new.y) < 0.97
    # Clusters and Conformal each have errors of their own.
    for name in has & OF_THE_MODEL - (
        {"robust errors"} if has & {"cluster", "Conformal"} else set()
    ):
        without = by_hand(estimator, essence, name)
        assert without.shape != expected.shape or not np.allclose(without, expected, 0, 1e-7), name


def with_gaps(job, model):
    assert model.n_dropped_ == len(GAPS)
    found = job.answer(model, job.rows)
    assert [np.flatnonzero(np.isnan(job.first(own))).tolist() for own in found] == [GAPS[:2]] * len(
        found
    )


def with_a_new_level(job, model):
    rows = job.new[:1].loc[[0] * 4].assign(town=[*TOWNS, "Ayr"])
    found = job.first(job.answer(model, rows))
    assert np.isfinite(found).all()
    assert found[0, :3].min() <= found[0, 3] <= found[0, :3].max()
    assert "sparse" in job.has or abs(found[0, 3] - found[0, :3].mean()) < 0.15


def left_out(job, model):
    """The first row is far from the line, so leaving it out shows."""
    found = model.leave_one_out(*job.whole(job.rows), **job.beside(job.rows, "noise_scale"))
    rows = job.rows.assign(count=job.rows["count"] if "weights" in job.has else 1)
    rows.loc[0, "count"] = 0
    has, seen = job.has | {"weights"}, job.first(job.answer(model, rows[:1]))[0, 0]
    if "varying noise" in has:  # which stays as it is
        noise = model.predict_noise(job.X(rows), **job.beside(rows, "noise_scale"))
        rows, has = rows.assign(bar=job.first(noise)), has - {"varying noise"} | {"noise_scale"}
    again = Job(job.estimator, has, job.folder)
    unseen = job.first(again.answer(again.fitted(rows), rows[:1]))[0, 0]
    assert abs(job.first(found.mean)[0] - unseen) < 0.3 * abs(seen - unseen)


def held_out(job, rows):
    """What diagnose and the plots take. A formula finds its own y."""
    y = None if job.is_formula else rows[job.targets]
    given = job.beside(rows, "groups", "noise_scale")
    given |= {"groups": rows.shop} if job.has >= {"absorb", "sparse"} else {}
    return [job.X(rows), y], given


def diagnosed(job, model):
    rows, given = held_out(job, new := job.new[1:])
    report = bl.diagnose(model, *rows, **given)
    if job.has_intervals:
        assert report.coverage == coverage(job.answer(model, new)[1:], new.y)
    y = new.y + 2 * NOISE * np.sin(new.index / 3)
    rows, given = held_out(job, new.assign(y=y, sales=np.exp(y)))
    kinds = [
        [own.kind for own in found.findings]
        for found in (report, bl.diagnose(model, *rows, **given))
    ]
    assert ["autocorrelation" in own for own in kinds] == [False, True]


@cache
def panel():
    return Figure().add_subplot()


def drawn(plot, *arguments, **options):
    """The points of each line that a plot draws. New axes would take most of the time."""
    for artist in (*panel().lines, *panel().collections):
        artist.remove()
    plot(*arguments, **options, ax=panel())
    return [line.get_xydata() for line in panel().lines]


def plotted(job, model):
    (rows, given), new = held_out(job, job.new), job.new
    drawn(bl.plot.residuals, model, *rows, **given)
    mean, *ends = job.answer(model, new)
    close(np.array(panel().collections[0].get_offsets()), np.c_[mean, new.y - mean])
    if ends:
        levels, shares = drawn(bl.plot.calibration, model, *rows, **given)[0].T
        close(np.interp(0.9, levels, shares), coverage(ends, new.y), 0.01)
    if "PerGroup" in job.has:  # the other plots show one line
        model = getattr(model, "model_", model)[1]
    if "spline" in job.has:
        x, curve = drawn(bl.plot.curves, model)[0].T
        assert np.std(curve - x - np.sin(4 * x)) < NOISE
    slopes = drawn(bl.plot.coefficients, model)[0][:, 0]
    names = [label.get_text() for label in panel().get_yticklabels()]
    name = next(own for own in ("z", "center(z)", "x1") if own in names)
    fitted = getattr(model, "model_", model)
    close(slopes[names.index(name)], fitted.coef_[list(fitted.coef_names_).index(name)])
    if "groups" in job.has:
        effects = drawn(bl.plot.group_effects, model)[1][:, 0]
        close(effects, np.sort(fitted.group_effects_["shop"][:, 0]))


USES = {
    "missing": with_gaps,
    "unseen": with_a_new_level,
    "leave_one_out": left_out,
    "diagnose": diagnosed,
    "plots": plotted,
}
FEATURES = {*PARAMETERS, *COLUMNS, *USES, "formula", "spline", "PerGroup", "Conformal", "saving"}
FEATURES |= {"sparse", "weights", "targets", "files", "Dask", "fit_moments", "partial_fit"}
