"""The command line: ``bayeslin fit`` and ``bayeslin predict``."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

import bayeslin as bl
from bayeslin._base.arguments import number
from bayeslin._base.errors import import_extra
from bayeslin._base.messages import Message
from bayeslin._cli.options import (
    MODELS,
    as_flag,
    estimator,
    listed,
    make_parser,
    text_options,
)
from bayeslin._io.folders import find_files
from bayeslin._io.sources import read_blocks
from bayeslin._persist.atomic import atomic_path, naming_errors, require_writable
from bayeslin._results.summary import Summary, _printable
from bayeslin._scan.passes import SourcePasses

_STANDARD_OUTPUT = "standard output"


def _refuse_overwriting(output: str, inputs: Sequence[str]) -> None:
    if os.path.exists(output):
        for file in find_files(inputs):
            if os.path.samefile(file.path, output):
                raise ValueError(f"the output {output} is also an input")


def _fit(args: argparse.Namespace) -> None:
    model, targets = estimator(args), listed(args.target) or []
    options: dict[str, Any] = text_options(args)._asdict() | {
        "target": targets[0] if len(targets) == 1 else targets,
        "features": listed(args.features),
        "categorical": listed(args.categorical),
        **{name: getattr(args, name) for name in ("weight", "missing", "precise", "max_levels")},
    }
    if args.output:  # a path that cannot be written fails before the long pass
        _refuse_overwriting(args.output, args.data)
        require_writable(args.output)
    rows = SourcePasses(args.data, **options)
    model._fit_passes(rows)  # fit_source, with the rows at hand for the summary's n
    summary = _summary(model, args, rows.weight)
    if args.output:
        bl.save(model, args.output)
    print(summary)
    if n_dropped := model.n_dropped_:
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
    return repr(Summary(MODELS[args.model][0], schema, names, coef, facts))


def _predict(args: argparse.Namespace) -> None:
    import_extra("pyarrow", "io")
    from bayeslin._cli.predictions import Predictor, write_tables

    model = bl.load(args.model)
    if isinstance(model, bl.OnlineRegression | bl.ActiveLearner):
        model = model.posterior_
    if not hasattr(model, "predict"):
        raise ValueError(f"{args.model} holds {type(model).__name__}, which is not a fitted model")
    keep, allows_gaps = listed(args.keep) or [], args.missing == "blank"
    predictor = Predictor(model, model._schema, args.level, keep, allows_gaps=allows_gaps)
    suffix = os.path.splitext(args.output or "")[1].lower()
    if suffix not in ("", ".csv", ".txt", ".parquet", ".pq"):
        raise ValueError(f"the output must be a .csv or .parquet file, not {args.output}")
    with ExitStack() as stack:
        if args.output in (None, "-"):
            sink, progress = sys.stdout.buffer, False if sys.stdout.isatty() else None
            if isinstance(sink, io.FileIO):  # under `python -u`. pyarrow overlooks a short write
                sink = stack.enter_context(open(sink.fileno(), "wb", closefd=False))
        else:
            _refuse_overwriting(args.output, [args.model, *args.data])
            path = stack.enter_context(atomic_path(args.output))
            sink, progress = stack.enter_context(open(path, "wb")), None
        request = predictor.request(text_options(args))
        blocks = stack.enter_context(read_blocks(args.data, request, progress))
        write_tables(predictor.tables(blocks), sink, as_parquet=suffix in (".parquet", ".pq"))


def _report(kind: str, problem: object) -> None:
    if isinstance(problem, OSError) and problem.filename:
        text = f"{problem.strerror}: {problem.filename}"
    else:
        message = next(iter(getattr(problem, "args", ())), None)
        text = message.spelt(as_flag) if isinstance(message, Message) else str(problem)
        text = " ".join(text.splitlines()) or type(problem).__name__
    print(f"bayeslin: {kind}: {_printable(text)}", file=sys.stderr)


def _abandon_output() -> None:
    """Python flushes again at exit, and must not complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = make_parser().parse_args(argv)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), naming_errors(_STANDARD_OUTPUT):
            warnings.simplefilter("default", bl.BayeslinWarning)
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            number(args.level, "--level", above=0, below=1)
            (_fit if args.command == "fit" else _predict)(args)
            sys.stdout.flush()
    except BrokenPipeError:
        _abandon_output()  # the reader has gone, as `head` does
        return 141
    except KeyboardInterrupt:
        return 130
    except (ValueError, TypeError, OSError, ImportError, MemoryError, NotImplementedError) as error:
        _report("error", error)
        if getattr(error, "filename", None) == _STANDARD_OUTPUT:
            _abandon_output()
        return 1
    return 0
