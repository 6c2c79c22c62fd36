"""The command line's options, and how they map to the library's."""

import argparse
import re
from collections.abc import Collection
from typing import Any, NoReturn

import bayeslin as bl
from bayeslin._base.texts import printable
from bayeslin._columns.formula.grammar import parse
from bayeslin._columns.schema import MAX_LEVELS, as_number
from bayeslin._columns.text.notation import TextOptions
from bayeslin._columns.weights import WEIGHT_KINDS
from bayeslin._fitting.robust import COVARIANCES
from bayeslin._results.family import LINKS

_PRIORS = ("priors", "prior_precision", "prior_mean", "noise_variance", "intercept_prior", "noise")
_ROBUST = ("absorb", "cluster", "covariance", "lags", "time", "panel")
_FAMILY = ("family", "link", "power", "trials")
_KEYED = ("groups", "absorb", "cluster", "time", "panel")
_ROLES = (*_KEYED, "offset", "trials")  # these name columns, and no parameters
# Each model's class, and the options that it takes.
MODELS: dict[str, tuple[type[Any], tuple[str, ...]]] = {
    "bayesian": (bl.BayesianRegression, (*_PRIORS, *_ROBUST, *_FAMILY, "offset")),
    "least-squares": (bl.LeastSquares, (*_ROBUST, "offset", "instruments")),
    "ridge": (bl.Ridge, ("alpha",)),
    "lasso": (bl.Lasso, ("alpha", "standardize", *_FAMILY, "offset")),
    "elastic-net": (bl.ElasticNet, ("alpha", "l1_ratio", "standardize", *_FAMILY, "offset")),
    "average": (bl.ModelAverage, ("g", "prior_inclusion", "method", "n_sweeps", "random_state")),
    "hierarchical": (
        bl.HierarchicalRegression,
        ("groups", "varying", "method", "diagonal", "max_iter", *_PRIORS, *_FAMILY, "offset"),
    ),
}
FORMATS = {
    "text": "to_string",
    "markdown": "to_markdown",
    "csv": "to_csv",
    "html": "to_html",
    "latex": "to_latex",
}
CROSS_VALIDATED = {"lasso": bl.LassoCV, "elastic-net": bl.ElasticNetCV}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bayeslin: error: {printable(message)} (see {self.prog} --help)\n")


def precision(text: str) -> float | str:
    """argparse puts this function's name in its error: "invalid precision value"."""
    return text if text in ("ard", "evidence") else float(text)


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="bayeslin", description=bl.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"bayeslin {bl.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    data = {
        "metavar": "DATA",
        "nargs": "+",
        "help": "CSV, JSON Lines, xlsx, Parquet or Arrow files, folders or globs",
    }
    saved = {"metavar": "MODEL", "help": "a file from bayeslin fit or bayeslin.save"}
    names: dict[str, Any] = {"action": "append", "metavar": "A,B"}

    def command(name: str, about: str) -> Any:
        return commands.add_parser(name, help=about, description=about, allow_abbrev=False)

    fit = command("fit", "Fit a model in flat memory, and print its summary.")
    add = fit.add_argument
    add("data", **data)
    either = fit.add_mutually_exclusive_group(required=True).add_argument
    either("--target", help="the column or columns to predict", **names)
    either("--formula", help="the target and the terms, such as 'log(y) ~ s(x) + a * b'")
    add("--features", help="the columns to use (default: all the others)", **names)
    add("--categorical", help="columns of numbers to take as levels", **names)
    add("--weight", metavar="COLUMN", help="a column of counts, or of sampling weights")
    add("--weight-kind", choices=WEIGHT_KINDS, help="default: auto, so whole weights are counts")
    add("--noise-scale", metavar="COLUMN", help="a column of error bars")
    add(
        "--missing",
        choices=["raise", "drop", "skip", "impute"],
        default="raise",
        help="for rows with gaps",
    )
    add(
        "--levels", action="append", metavar="COLUMN=A,B", help="all its levels, the baseline first"
    )
    add("--max-levels", type=int, default=MAX_LEVELS, metavar="N", help="default: %(default)s")
    add("--precise", action="store_true", help="keep twice the digits, more slowly")
    add("-o", "--output", metavar="MODEL", help="save the model in this file")
    add = fit.add_argument_group("the outcome").add_argument
    add("--family", choices=list(LINKS), help="default: gaussian, or binomial for a yes/no target")
    add("--link", help="logit, probit or cloglog for a binomial, and log or inverse for a gamma")
    add("--power", type=float, metavar="P", help="a Tweedie's, between 1 and 2 (default: learned)")
    add("--offset", metavar="COLUMN", help="a term whose coefficient is 1, such as a log exposure")
    add("--trials", metavar="COLUMN", help="for a binomial target that counts successes")
    add = fit.add_argument_group("the model").add_argument
    add("--model", choices=list(MODELS), help="default: bayesian, or the one that an option needs")
    add("--no-intercept", action="store_true", help="fit through the origin")
    add("--conformal", action="store_true", help="intervals that assume no distribution")
    add(
        "--alpha",
        type=float,
        metavar="X",
        help=f"the penalty (default: 1 for ridge, and otherwise chosen on {bl.LassoCV().cv} folds)",
    )
    add("--l1-ratio", type=float, metavar="X", help="elastic-net (default: 0.5)")
    add("--standardize", action="store_true", default=None, help="lasso and elastic-net")
    add(
        "--method",
        choices=["reml", "ml", "exact", "sample"],
        help="hierarchical (default: reml), or average (default: exact up to 25 columns)",
    )
    add("--by", help="fit the model apart for each key of these columns", **names)
    add = fit.add_argument_group("a Bayesian or hierarchical model").add_argument
    add(
        "--prior-precision",
        type=precision,
        metavar="X|ard",
        help="default: learned, or flat beside groups",
    )
    add(
        "--priors",
        action="append",
        metavar="TERM=PRIOR",
        help="MEAN,STD, flat, positive or negative",
    )
    add("--prior-mean", type=float, metavar="X", help="of every coefficient (default: 0)")
    add(
        "--intercept-prior", type=float, nargs=2, metavar=("MEAN", "VARIANCE"), help="default: flat"
    )
    add("--noise", choices=["auto", "constant", "varying", "student"], help="default: auto")
    add("--noise-variance", type=float, metavar="X", help="default: learned")
    add = fit.add_argument_group("least squares, or a Bayesian model").add_argument
    add("--absorb", help="factors whose levels each get an effect", **names)
    add("--cluster", help="one factor or two, within which errors may be correlated", **names)
    add("--instruments", action="append", metavar="COLUMN=A,B", help="for two-stage least squares")
    add("--covariance", choices=COVARIANCES, help="default: classical")
    add("--lags", type=int, metavar="N", help="for HAC (default: from the number of periods)")
    add("--time", metavar="COLUMN", help="for HAC: what puts the rows in order")
    add(
        "--panel",
        help="for HAC: the units that no lag may cross (default: an absorbed factor)",
        **names,
    )
    add = fit.add_argument_group("an average over subsets").add_argument
    add("--g", type=float, metavar="X", help="of Zellner's prior (default: the number of rows)")
    add("--prior-inclusion", type=float, metavar="P", help="of each column (default: 0.5)")
    add("--n-sweeps", type=int, metavar="N", help="of each chain (default: as needed)")
    add("--random-state", type=int, metavar="N", help="the chains' seed (default: 0)")
    add = fit.add_argument_group("a hierarchical model").add_argument
    add("--groups", help="its factors. A:B is the one that two columns make together", **names)
    add("--varying", action="append", metavar="[FACTOR=]A,B", help="columns whose slopes vary")
    add("--diagonal", action="store_true", default=None, help="a group's effects are uncorrelated")
    add("--max-iter", type=int, metavar="N", help="the most steps of the search")

    predict = command("predict", "Write a mean and an interval for each row.")
    add = predict.add_argument
    add("model", **saved)
    add("data", **data)
    add("--original-scale", action="store_true", help="undo a formula's log(y), or the like")
    add("--keep", help="columns to copy beside the predictions", **names)
    add("--trials", metavar="COLUMN", help="predict a binomial's successes, and not their chance")
    add("--missing", choices=["raise", "blank"], help="for rows with gaps")
    add("-o", "--output", metavar="OUT", help="a .csv or .parquet file (default: standard output)")

    summary = command("summary", "Print a saved model's whole table of coefficients.")
    summary.add_argument("model", **saved)
    compare = command("compare", "Rank saved models of the same rows by their evidence.")
    compare.add_argument("models", nargs="+", **saved)
    effects = command("effects", "Print a column's average effect, or its marginal means.")
    add = effects.add_argument
    add("model", **saved)
    add("data", **data)
    add("--variable", required=True, metavar="COLUMN", help="the column whose effect is wanted")
    add("--by", help="average within each segment of these columns", **names)
    either = effects.add_mutually_exclusive_group().add_argument
    either("--relative", action="store_true", help="give the lift over the baseline's mean")
    either("--means", action="store_true", help="give each level's mean forecast instead")
    add("--at", help="the values to compare (default: the levels, or the slope)", **names)
    add("--baseline", metavar="LEVEL", help="default: the first")
    add("--anytime", action="store_true", help="intervals that hold however often you look")
    add("--weight", metavar="COLUMN", help="a column of weights")
    test = command("test", "Test each term of a saved model.")
    test.add_argument("model", **saved)
    test.add_argument(
        "terms", nargs="*", metavar="TERM", help="terms or coefficients to test together"
    )
    for each in (summary, compare, effects, test):
        each.add_argument("--format", choices=list(FORMATS), default="text")

    score = command("score", "Print a saved model's errors and coverage on some rows.")
    add = score.add_argument
    add("model", **saved)
    add("data", **data)
    add("--target", help="the true values (default: the columns that were fitted)", **names)
    add("--weight", metavar="COLUMN", help="a column of weights")
    add("--missing", choices=["raise", "drop", "skip"], help="for rows with gaps")

    stream = command("stream", "Forecast each row as it comes, and then learn from it.")
    _add_stream_options(stream, names)

    diagnose = command("diagnose", "Test what a saved model's intervals assume, on some rows.")
    add = diagnose.add_argument
    add("model", **saved)
    add("data", **data)
    add("--target", help="the true values (default: the column that was fitted)", **names)
    add("--groups", help="columns within which the residuals may be alike", **names)
    add("--missing", choices=["raise", "drop", "skip"], help="for rows with gaps")

    for each in (fit, predict):
        each.add_argument("--force", action="store_true", help="let -o replace any other file")
    for each in (predict, score, diagnose):
        each.add_argument("--noise-scale", metavar="COLUMN", help="for a model fitted with it")
    for each in (fit, predict, summary, effects, score, diagnose, stream):
        add = each.add_argument
        add("--level", type=float, default=0.9, metavar="P", help="of intervals (default: 0.9)")
    for each in (fit, predict, effects, score, diagnose, stream):
        each.add_argument("--unseen", choices=["raise", "average"], help="for new levels")
        add = each.add_argument_group("text files (default: found from the file)").add_argument
        add("--delimiter", metavar="CHAR", help="such as ';' or tab")
        add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
        add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
        add("--encoding", metavar="NAME", help="such as cp1251")
        add("--skip-rows", type=int, metavar="N", help="the number of lines above the header")
        add("--sheet", metavar="NAME", help="of a workbook")
        add("--missing-values", help="the spellings of a missing value", **names)
    return parser


def _add_stream_options(stream: Any, names: dict[str, Any]) -> None:
    """An option that is not given is None, so that a checkpoint can supply it."""
    add = stream.add_argument
    add("data", metavar="DATA", nargs="+", help="files, folders or globs, or - for standard input")
    add("--checkpoint", metavar="FILE", help="carry on from this file, and keep it up to date")
    add(
        "--every",
        type=float,
        default=1.0,
        metavar="SECONDS",
        help="between checkpoints (default: 1)",
    )
    add("--keep", help="columns to copy beside the forecasts", **names)
    add("--original-scale", action="store_true", help="undo a formula's log(y), or the like")
    add = stream.add_argument_group("the columns").add_argument
    add("--target", metavar="COLUMN", help="the column to forecast")
    add("--formula", help="in place of --target and --features")
    add("--features", help="the columns to use (default: all the others)", **names)
    add("--categorical", help="columns of numbers to take as levels", **names)
    add("--weight", metavar="COLUMN", help="a column of weights")
    add("--noise-scale", metavar="COLUMN", help="a column of each row's relative noise")
    add("--time", metavar="COLUMN", help="a column of dates or times")
    add("--by", help="keep a stream for each key of these columns", **names)
    add("--missing", choices=["raise", "skip", "drop"], help="for rows with gaps")
    add("--grow", action="store_true", default=None, help="take new levels and columns")
    add("--levels", action="append", metavar="COLUMN=A,B", help="all its levels")
    for limit in ("levels", "features", "keys"):
        add(f"--max-{limit}", type=int, metavar="N", help=f"refuse more {limit}")
    add = stream.add_argument_group("the model").add_argument
    add("--family", choices=["gaussian", "binomial", "poisson", "gamma"], help="default: gaussian")
    add("--link", help="logit, probit or cloglog for a binomial")
    add("--half-life", metavar="SPAN", help="rows, a duration such as 7d or 90min, or auto")
    add("--window", metavar="SPAN", help="rows, or a duration")
    add("--drift", metavar="Q", help="the variance of a step, or one for each parameter, or auto")
    add("--delay", metavar="SPAN", help="the rows, or the time, before a label is known")
    add("--no-intercept", action="store_true", help="fit through the origin")
    add("--alpha", type=float, metavar="X", help="the prior as a ridge penalty")
    add("--prior-precision", type=float, metavar="X", help="it needs --noise-variance")
    add("--noise-variance", type=float, metavar="X", help="default: learned")
    add("--intercept-prior", type=float, nargs=2, metavar=("MEAN", "VARIANCE"))
    add("--method", choices=["cholesky", "sherman-morrison"], help="default: cholesky")


def listed(values: list[str] | None) -> list[str] | None:
    """Return the names that a repeated option gave. Commas separate them, unless escaped."""
    if values is None:
        return None
    parts = [part for value in values for part in re.split(r"(?<!\\),", value)]
    return [part.replace("\\,", ",").strip() for part in parts]


def by_column(values: list[str] | None, usage: str) -> dict[str, list[str]]:
    """Read a repeated option of the form COLUMN=A,B. `usage` is its error."""
    levels: dict[str, list[str]] = {}
    for value in values or ():
        name, _, listing = value.partition("=")
        if not listing:
            raise ValueError(f"{usage}, not {value}")
        levels.setdefault(name.strip(), []).extend(listed([listing]) or ())
    return levels


def declared_levels(values: list[str] | None) -> dict[str, list[str]]:
    return by_column(values, "--levels takes a column and its levels, as in town=a,b")


def _priors(values: list[str]) -> object:
    """A coefficient's name may hold an equals sign, so the last one begins its prior."""
    if values == ["flat"]:
        return "flat"
    priors: dict[str, object] = {}
    for value in values:
        name, _, prior = value.rpartition("=")
        numbers = list(map(as_number, prior.split(",")))
        if not name:
            raise ValueError(f"--priors takes a term and its prior, as in tv=1,0.2, not {value}")
        priors[name.strip()] = prior.strip() if None in numbers else tuple(numbers)
    return priors


def factors(values: list[str]) -> list[tuple[str, ...]]:
    """Return each factor's columns. A colon separates them unless it follows a backslash."""
    split = [re.split(r"(?<!\\):", factor) for factor in listed(values) or ()]
    return [tuple(name.replace("\\:", ":") for name in names) for names in split]


def _varying(values: list[str], groups: list[str]) -> dict[str, list[str]]:
    """Columns vary by every factor, unless they follow the name of one."""
    varying: dict[str, list[str]] = {name: [] for name in groups}
    for value in values:
        name, _, columns = value.partition("=")
        is_named = bool(columns) and name in varying
        for factor in [name] if is_named else groups:
            varying[factor] += listed([columns if is_named else value]) or ()
    return {name.replace("\\:", ":"): columns for name, columns in varying.items()}


def text_options(args: argparse.Namespace) -> TextOptions:
    options = TextOptions(*(getattr(args, name) for name in TextOptions._fields))
    delimiter = "\t" if args.delimiter in ("tab", "\\t") else args.delimiter
    return options._replace(delimiter=delimiter, missing_values=listed(args.missing_values))


def _default_model(args: argparse.Namespace, given: Collection[str]) -> str:
    if args.groups or (args.formula is not None and parse(args.formula).bars):
        return "hierarchical"
    is_robust = args.absorb or args.cluster or args.covariance or args.instruments
    is_bayesian = not set(given).isdisjoint(_PRIORS + _FAMILY)
    return "least-squares" if is_robust and not is_bayesian else "bayesian"


def estimator(args: argparse.Namespace) -> Any:
    """Return the model that the options of `fit` describe, and put its name in `args.model`."""
    settings = {name for _, names in MODELS.values() for name in names}
    given = {name: value for name in sorted(settings) if (value := getattr(args, name)) is not None}
    args.model = args.model or _default_model(args, given)
    kind, takes = MODELS[args.model]
    for name in given:
        if name not in takes:
            raise ValueError(f"{as_flag(name)} does not apply to --model {args.model}")
        if args.by and name in (*_KEYED, "covariance"):
            raise ValueError(f"{as_flag(name)} cannot be combined with --by")
    if args.by and args.alpha is None and args.model in CROSS_VALIDATED:
        raise ValueError(f"--by needs --alpha for --model {args.model}")
    given = {name: value for name, value in given.items() if name not in _ROLES}
    if given.pop("diagonal", False):
        given["covariance"] = "diagonal"
    if args.priors:
        given["priors"] = _priors(args.priors)
    if args.instruments:
        usage = "--instruments takes a column and its instruments, as in price=tax,cost"
        given["instruments"] = by_column(args.instruments, usage)
    if args.varying:
        given["varying"] = _varying(args.varying, listed(args.groups) or [])
    if args.alpha is None:
        kind = CROSS_VALIDATED.get(args.model, kind)
    given["weight_kind"] = args.weight_kind or "auto"
    return kind(fit_intercept=not args.no_intercept, unseen=args.unseen or "raise", **given)


def as_flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"
