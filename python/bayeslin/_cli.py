"""The command line: ``bayeslin fit`` and ``bayeslin predict``."""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NoReturn

import numpy as np

import bayeslin as bl
from bayeslin._arguments import number
from bayeslin._atomic import atomic_path
from bayeslin._errors import import_extra
from bayeslin._summary import Table, _printable
from bayeslin.tables.blocks import TextOptions
from bayeslin.tables.encoding import MAX_LEVELS
from bayeslin.tables.sources import read_blocks

# Each model's title and class, and the options that it takes.
_MODELS: dict[str, tuple[str, type[Any], tuple[str, ...]]] = {
    "bayesian": ("", bl.BayesianRegression, ("prior_precision", "noise_variance")),
    "least-squares": ("", bl.LeastSquares, ()),
    "ridge": ("Ridge", bl.Ridge, ("alpha",)),
    "lasso": ("Lasso", bl.Lasso, ("alpha", "standardize")),
    "elastic-net": ("Elastic net", bl.ElasticNet, ("alpha", "l1_ratio", "standardize")),
}
_CROSS_VALIDATED = {"lasso": bl.LassoCV, "elastic-net": bl.ElasticNetCV}
_FOLDS = 5
_OPTIONS = "|".join([*TextOptions._fields, "missing", "categorical", "features", "max_levels"])
_ADVICE = rf"\b([Ss]et|its|in|with|true|raise|or) ({_OPTIONS})\b(?!')(?: in scan)?"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bayeslin: error: {_printable(message)} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="bayeslin", description=bl.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"bayeslin {bl.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    data = {
        "metavar": "DATA",
        "nargs": "+",
        "help": "CSV, Parquet or Arrow files, folders or globs",
    }
    names: dict[str, Any] = {"action": "append", "metavar": "A,B"}

    def command(name: str, about: str) -> Any:
        return commands.add_parser(name, help=about, description=about, allow_abbrev=False)

    fit = command("fit", "Fit a model in one pass, and print its summary.")
    add = fit.add_argument
    add("data", **data)
    add("--target", required=True, help="the column or columns to predict", **names)
    add("--features", help="the columns to use (default: all the others)", **names)
    add("--categorical", help="columns of numbers to take as levels", **names)
    add("--weight", metavar="COLUMN", help="a column of frequencies")
    add("--missing", choices=["raise", "drop"], default="raise", help="for rows with gaps")
    add("--max-levels", type=int, default=MAX_LEVELS, metavar="N", help="default: %(default)s")
    add("--precise", action="store_true", help="keep twice the digits, more slowly")
    add("-o", "--output", metavar="MODEL", help="save the model in this file")
    add = fit.add_argument_group("the model").add_argument
    add("--model", choices=list(_MODELS), default="bayesian", help="default: %(default)s")
    add("--no-intercept", action="store_true", help="fit through the origin")
    add("--prior-precision", type=float, metavar="X", help="bayesian (default: learned)")
    add("--noise-variance", type=float, metavar="X", help="bayesian (default: learned)")
    add(
        "--alpha",
        type=float,
        metavar="X",
        help=f"the penalty (default: 1 for ridge, and otherwise chosen on {_FOLDS} folds)",
    )
    add("--l1-ratio", type=float, metavar="X", help="elastic-net (default: 0.5)")
    add("--standardize", action="store_true", default=None, help="lasso and elastic-net")

    predict = command("predict", "Write a mean and an interval for each row.")
    add = predict.add_argument
    add("model", metavar="MODEL", help="a file from bayeslin fit or bayeslin.save")
    add("data", **data)
    add("--keep", help="columns to copy beside the predictions", **names)
    add("--missing", choices=["raise", "blank"], default="raise", help="for rows with gaps")
    add("-o", "--output", metavar="OUT", help="a .csv or .parquet file (default: standard output)")

    for each in (fit, predict):
        add = each.add_argument
        add("--level", type=float, default=0.9, metavar="P", help="of intervals (default: 0.9)")
        add = each.add_argument_group("text files (default: found from the file)").add_argument
        add("--delimiter", metavar="CHAR", help="such as ';' or tab")
        add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
        add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
        add("--encoding", metavar="NAME", help="such as cp1251")
        add("--skip-rows", type=int, metavar="N", help="the number of lines above the header")
        add("--missing-values", help="the spellings of a missing value", **names)
    return parser


def _names(values: list[str] | None) -> list[str] | None:
    """An option may be repeated, and commas part its names unless they follow a backslash."""
    if values is None:
        return None
    parts = [part for value in values for part in re.split(r"(?<!\\),", value)]
    return [part.replace("\\,", ",").strip() for part in parts]


def _text_options(args: argparse.Namespace) -> TextOptions:
    options = TextOptions(*(getattr(args, name) for name in TextOptions._fields))
    delimiter = "\t" if args.delimiter in ("tab", "\\t") else args.delimiter
    return options._replace(delimiter=delimiter, missing_values=_names(args.missing_values))


def _refuse_overwriting(output: str, inputs: Sequence[str]) -> None:
    import_extra("pyarrow", "io")
    from bayeslin.tables.files import find_files

    if os.path.exists(output):
        for file in (file for path in inputs for file in find_files(path)):
            if os.path.samefile(file.path, output):
                raise ValueError(f"the output {output} is also an input")


def _estimator(args: argparse.Namespace) -> Any:
    _, kind, takes = _MODELS[args.model]
    settings = {name for _, _, names in _MODELS.values() for name in names}
    given = {name: value for name in sorted(settings) if (value := getattr(args, name)) is not None}
    for name in given:
        if name not in takes:
            raise ValueError(f"--{name.replace('_', '-')} does not apply to --model {args.model}")
    if args.alpha is None:
        kind = _CROSS_VALIDATED.get(args.model, kind)
    return kind(fit_intercept=not args.no_intercept, **given)


def _fit(args: argparse.Namespace) -> None:
    model, targets = _estimator(args), _names(args.target) or []
    options: dict[str, Any] = _text_options(args)._asdict() | {
        "target": targets[0] if len(targets) == 1 else targets,
        "features": _names(args.features),
        "categorical": _names(args.categorical),
        **{name: getattr(args, name) for name in ("weight", "missing", "precise", "max_levels")},
    }
    with ExitStack() as stack:
        if args.output:  # a path that cannot be written fails before the long pass
            _refuse_overwriting(args.output, args.data)
            output = stack.enter_context(atomic_path(args.output))
        uses_folds = type(model) in _CROSS_VALIDATED.values()
        folds = (
            bl.scan_folds(args.data, k=_FOLDS, **options)
            if uses_folds
            else [bl.scan(args.data, **options)]
        )
        n_dropped = sum(fold.n_dropped for fold in folds)
        if not any(fold.n_rows for fold in folds):
            reason = f": all {n_dropped:,} have a missing value" if n_dropped else ""
            raise ValueError(f"{args.data[0]} has no rows to fit{reason}")
        model.fit_moments(folds if uses_folds else folds[0])
        summary = _summary(model, args, sum(fold.n_samples for fold in folds))
        if args.output:
            bl.save(model, output)
    print(summary)
    if n_dropped:
        print(f"Dropped {n_dropped:,} row{'s' * (n_dropped > 1)} with a missing value")


def _summary(model: Any, args: argparse.Namespace, n: float) -> str:
    if hasattr(model, "summary"):
        return repr(model.summary(args.level))
    schema, coef = model._schema, np.atleast_2d(model.coef_)
    alphas = np.broadcast_to(
        getattr(model, "alpha_" if hasattr(model, "alpha_") else "alpha"), len(coef)
    )
    facts = [
        {"n": n, "alpha": alpha, "non-zero": np.count_nonzero(row)}
        for alpha, row in zip(alphas, coef, strict=True)
    ]
    names = model.coef_names_.tolist()
    if model.fit_intercept:
        names, coef = ["intercept", *names], np.column_stack([np.ravel(model.intercept_), coef])
    return Table(_MODELS[args.model][0], schema, names, {"coef": coef}, facts).text()


def _predict(args: argparse.Namespace) -> None:
    import_extra("pyarrow", "io")
    from bayeslin.tables.predictions import Predictor, write_tables

    model = bl.load(args.model)
    if isinstance(model, bl.OnlineRegression | bl.ActiveLearner):
        model = model.posterior_
    if not hasattr(model, "predict"):
        raise ValueError(f"{args.model} holds {type(model).__name__}, which is not a fitted model")
    keep, allows_gaps = _names(args.keep) or [], args.missing == "blank"
    predictor = Predictor(model, model._schema, args.level, keep, allows_gaps=allows_gaps)
    suffix = os.path.splitext(args.output or "")[1].lower()
    if suffix not in ("", ".csv", ".txt", ".parquet", ".pq"):
        raise ValueError(f"the output must be a .csv or .parquet file, not {args.output}")
    with ExitStack() as stack:
        if args.output in (None, "-"):
            sink, progress = sys.stdout.buffer, False if sys.stdout.isatty() else None
        else:
            _refuse_overwriting(args.output, [args.model, *args.data])
            path = stack.enter_context(atomic_path(args.output))
            sink, progress = stack.enter_context(open(path, "wb")), None
        request = predictor.request(_text_options(args))
        blocks = stack.enter_context(read_blocks(args.data, request, progress))
        write_tables(predictor.tables(blocks), sink, as_parquet=suffix in (".parquet", ".pq"))


def _report(kind: str, problem: object) -> None:
    """One line, whose advice names options as the command line spells them."""
    if isinstance(problem, OSError) and problem.filename:
        text = f"{problem.strerror}: {problem.filename}"
    else:
        text = " ".join(str(problem).splitlines()) or type(problem).__name__
    text = re.sub(_ADVICE, lambda match: f"{match[1]} --{match[2].replace('_', '-')}", text)
    text = text.replace("precise=True", "--precise")
    print(f"bayeslin: {kind}: {_printable(text)}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = _parser().parse_args(argv)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", bl.BayeslinWarning)
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            number(args.level, "--level", above=0, below=1)
            (_fit if args.command == "fit" else _predict)(args)
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python flushes again at exit, and must not complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (ValueError, TypeError, OSError, ImportError, MemoryError, NotImplementedError) as error:
        _report("error", error)
        return 1
    return 0
