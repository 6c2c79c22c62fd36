"""The commands, from ``fit`` to ``stream``."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import bayeslin as bl
from bayeslin._base.arguments import number
from bayeslin._base.errors import import_extra
from bayeslin._base.messages import Message
from bayeslin._base.texts import printable
from bayeslin._cli.options import (
    FORMATS,
    as_flag,
    declared_levels,
    estimator,
    factors,
    listed,
    make_parser,
    text_options,
)
from bayeslin._cli.outputs import (
    PARQUET_SUFFIXES,
    holds_predictions,
    is_fitted_model,
    require_replaceable,
    write_tables,
)
from bayeslin._fit import fit_plan, may_guess
from bayeslin._io.folders import find_files
from bayeslin._io.sources import read_blocks
from bayeslin._persist.atomic import atomic_path, naming_errors, require_writable
from bayeslin._results.effects import Question, answer
from bayeslin._results.fit import Fit
from bayeslin._results.questions import Predicts, fit_of
from bayeslin._results.report import dropped_note, summarise
from bayeslin._results.summary import Summary
from bayeslin._results.tests import tests_of
from bayeslin._scan.plans import Plan

if TYPE_CHECKING:
    from bayeslin._cli.predictions import Predictor

_STANDARD_OUTPUT = "standard output"


def _refuse_overwriting(output: str, inputs: Sequence[str]) -> None:
    if os.path.exists(output):
        for file in find_files(inputs):
            if os.path.samefile(file.path, output):
                raise ValueError(f"the output {output} is also an input")


def _fit(args: argparse.Namespace) -> None:
    is_default = not (args.model or args.by or args.conformal) and may_guess(vars(args))
    model, targets = estimator(args), listed(args.target) or []
    guesses = is_default and args.model != "least-squares"
    options: dict[str, Any] = text_options(args)._asdict() | {
        "features": listed(args.features),
        "categorical": listed(args.categorical),
        "levels": declared_levels(args.levels),
        **{name: getattr(args, name) for name in ("weight", "missing", "precise", "max_levels")},
    }
    for role in ("groups", "absorb", "cluster", "panel"):
        if given := getattr(args, role):
            options[role] = factors(given)
    for role in ("time", "offset", "trials"):
        if given := getattr(args, role):
            options[role] = given
    if args.by:
        model, options["groups"] = bl.PerGroup(model), listed(args.by)
    if args.noise_scale:
        if "noise_scale" not in model._roles:
            to = "--by" if args.by else f"--model {args.model}"
            raise ValueError(f"--noise-scale does not apply to {to}")
        options["noise_scale"] = args.noise_scale
    model = bl.Conformal(model) if args.conformal else model
    if args.output:  # a path that cannot be written fails before the long pass
        _refuse_overwriting(args.output, args.data)
        require_replaceable(args.output, is_fitted_model, force=args.force)
        require_writable(args.output)
    if args.formula is None:
        target = targets[0] if len(targets) == 1 else targets
        model._fit_source(args.data, target, options, guesses=guesses)
    else:
        model = fit_plan(Plan.of(args.formula), args.data, model, options, guesses=guesses)
    summary = _summary_of(model, args.level).to_string()
    if args.output:
        bl.save(model, args.output)
    print(summary)


def _report_dropped(n_dropped: int) -> None:
    if n_dropped:
        print(dropped_note(n_dropped))


def _summary_of(model: Any, level: float) -> Summary:
    if isinstance(model, bl.Posterior):
        fit = fit_of(model)
        facts = [{"n": part.weight} for part in fit.estimate.posteriors]
        return summarise(fit, "Posterior", level, facts)
    summary: Summary = model.summary(level)
    return summary


def _load(path: str) -> Any:
    model = bl.load(path)
    if not isinstance(model, Predicts | bl.OnlineRegression | bl.OnlinePerGroup | bl.ActiveLearner):
        raise ValueError(f"{path} holds {type(model).__name__}, which is not a fitted model")
    return model.posterior_ if isinstance(model, bl.ActiveLearner) else model


def _predictor(args: argparse.Namespace) -> "Predictor":
    import_extra("pyarrow", "io")
    from bayeslin._cli.predictions import Predictor

    if isinstance(model := _load(args.model), bl.OnlinePerGroup):
        raise ValueError(
            f"{args.model} holds a stream for each key. Use bayeslin stream to forecast"
        )
    fit, scale = fit_of(model), args.noise_scale
    if scale and not fit.takes("noise_scale"):
        raise ValueError(f"--noise-scale does not apply to {type(model).__name__}")
    columns = {"noise_scale": scale, "offset": next(iter(fit.offset_columns), None)}
    if args.command == "predict":
        if args.trials and not fit.takes("trials"):
            raise ValueError("--trials is for a model of the binomial family")
        columns["trials"] = args.trials
    elif fit.family:
        columns["trials"] = fit.family.columns.get("trials")
    roles = {role: name for role, name in columns.items() if name}
    return Predictor(fit, args.level, unseen=args.unseen, missing=args.missing, roles=roles)


def _standard_output(stack: ExitStack) -> Any:
    sink = sys.stdout.buffer
    if isinstance(sink, io.FileIO):  # under `python -u`. pyarrow overlooks a short write
        return stack.enter_context(open(sink.fileno(), "wb", closefd=False))
    return sink


def _predict(args: argparse.Namespace) -> None:
    predictor = _predictor(args)
    from bayeslin._cli.predictions import PredictionTables

    keep = listed(args.keep) or []
    tables = PredictionTables(predictor, keep, original_scale=args.original_scale)
    suffix = os.path.splitext(args.output or "")[1].lower()
    if suffix not in ("", ".csv", ".txt", *PARQUET_SUFFIXES):
        raise ValueError(f"the output must be a .csv or .parquet file, not {args.output}")
    with ExitStack() as stack:
        if args.output in (None, "-"):
            sink, progress = _standard_output(stack), False if sys.stdout.isatty() else None
        else:
            _refuse_overwriting(args.output, [args.model, *args.data])
            is_ours = partial(holds_predictions, names=tables.column_names)
            require_replaceable(args.output, is_ours, force=args.force)
            path = stack.enter_context(atomic_path(args.output))
            sink, progress = stack.enter_context(open(path, "wb")), None
        request = predictor.request(text_options(args), verbatim=tables.keep)
        blocks = stack.enter_context(read_blocks(args.data, request, progress))
        write_tables(tables.of(blocks), sink, as_parquet=suffix in PARQUET_SUFFIXES)


def _summary(args: argparse.Namespace) -> None:
    _print_table(_summary_of(_load(args.model), args.level), args.format)


def _compare(args: argparse.Namespace) -> None:
    _print_table(bl.compare({path: bl.load(path) for path in args.models}), args.format)


def _one_fit(path: str) -> Fit:
    if isinstance(model := _load(path), bl.OnlinePerGroup | bl.PerGroup):
        raise ValueError(f"{path} holds a fit for each group. Ask one of them, in Python")
    return fit_of(model)


def _effects(args: argparse.Namespace) -> None:
    fit = _one_fit(args.model)
    fit = fit.under(fit.rules._replace(unseen=args.unseen or fit.rules.unseen))
    options = {
        name: getattr(args, name) for name in ("level", "anytime", "weight", "relative", "baseline")
    }
    question = Question(args.means, args.variable, listed(args.by), at=listed(args.at), **options)
    _print_table(answer(fit, question, args.data, text_options(args)), args.format)


def _test(args: argparse.Namespace) -> None:
    _print_table(tests_of(_one_fit(args.model), args.terms or None), args.format)


def _print_table(table: object, form: str) -> None:
    print(getattr(table, FORMATS[form])().rstrip().replace("\r\n", "\n"))


def _score(args: argparse.Namespace) -> None:
    import_extra("pyarrow", "io")
    from bayeslin._cli.scores import Scorer

    predictor = _predictor(args)
    scorer = Scorer(predictor, listed(args.target), args.weight)
    with read_blocks(args.data, scorer.request(text_options(args)), None) as blocks:
        for block in blocks:
            scorer.add(block)
    print(scorer.text())
    _report_dropped(scorer.n_dropped)


def _diagnose(args: argparse.Namespace) -> None:
    import_extra("pyarrow", "io")
    from bayeslin._cli.diagnoses import Diagnoser

    diagnoser = Diagnoser(_predictor(args), listed(args.target), listed(args.groups) or [])
    with read_blocks(args.data, diagnoser.request(text_options(args)), None) as blocks:
        has_more = not all(map(diagnoser.add, blocks))
    print(diagnoser.report())
    if has_more:
        print("\nOnly the first rows were read")
    _report_dropped(diagnoser.n_dropped)


def _stream(args: argparse.Namespace) -> None:
    import_extra("pyarrow", "io")
    from bayeslin._cli.streaming import stream

    with ExitStack() as stack:
        stream(args, _standard_output(stack))


_COMMANDS = {
    "stream": _stream,
    "diagnose": _diagnose,
    "fit": _fit,
    "predict": _predict,
    "summary": _summary,
    "compare": _compare,
    "effects": _effects,
    "test": _test,
    "score": _score,
}


def _report(kind: str, problem: object) -> None:
    if isinstance(problem, OSError) and problem.filename:
        text = f"{problem.strerror}: {problem.filename}"
    else:
        message = next(iter(getattr(problem, "args", ())), None)
        text = message.spelt(as_flag) if isinstance(message, Message) else str(problem)
        text = " ".join(text.splitlines()) or type(problem).__name__
    print(f"bayeslin: {kind}: {printable(text)}", file=sys.stderr)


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
            if "level" in args:
                number(args.level, "--level", above=0, below=1)
            _COMMANDS[args.command](args)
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
