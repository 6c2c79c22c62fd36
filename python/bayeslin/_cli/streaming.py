"""``bayeslin stream``: a forecast of each row as it comes, and then a lesson from it."""

import argparse
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

import bayeslin as bl
from bayeslin._base.arguments import number
from bayeslin._base.messages import Message, Option
from bayeslin._cli.checkpoints import Checkpoint, Model, load_checkpoint
from bayeslin._cli.options import as_flag, declared_levels, listed, text_options
from bayeslin._cli.outputs import plain, write_tables
from bayeslin._columns.frames import frame_of
from bayeslin._columns.schema import CATEGORY, DATE, NUMBER
from bayeslin._io.delimited import arriving_blocks
from bayeslin._io.files import FileReader
from bayeslin._io.folders import find_files
from bayeslin._io.missing import refuse_bad_value
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock
from bayeslin._models.online.settings import Settings
from bayeslin._persist.atomic import require_writable
from bayeslin._persist.state import State, require_intact
from bayeslin._scan.plans import Plan

_ROLES = ("target", "time", "weight", "noise_scale", "by", "features", "categorical")
_OPTIONS = (
    "half_life window drift alpha prior_precision noise_variance intercept_prior method missing "
    "grow unseen max_levels max_features formula"
)
_STOPS = (signal.SIGINT, signal.SIGTERM)
_NANOSECONDS = {"ms": 1e6, "s": 1e9, "min": 60e9, "h": 3600e9, "d": 86400e9, "w": 604800e9}


def _span(text: str, option: str) -> Any:
    """A number of rows, or a duration."""
    found = re.fullmatch(r"(\d+\.?\d*(?:e\d\d?)?) ?([a-z]*)", text.strip().lower())
    if not found or found[2] not in ("", *_NANOSECONDS):
        raise ValueError(
            f"{as_flag(option)} takes a number of rows, or a duration such as 90s, 15min, 12h or "
            f"7d, not {text!r}"
        )
    size = float(found[1])
    if not found[2]:
        return int(size) if size.is_integer() else size
    return np.timedelta64(min(round(size * _NANOSECONDS[found[2]] / 1000), 2**62), "us")


def _options(args: argparse.Namespace) -> dict[str, Any]:
    """Those that were given."""
    given = {name: value for name in _OPTIONS.split() if (value := getattr(args, name)) is not None}
    for name in ("half_life", "window"):
        if given.get(name, "auto") != "auto":
            given[name] = _span(given[name], name)
    if given.get("drift", "auto") != "auto":
        try:
            drift = [float(part) for part in given["drift"].split(",")]
        except ValueError:
            raise ValueError(
                f"--drift takes auto, or numbers with commas between, not {args.drift!r}"
            ) from None
        given["drift"] = drift if len(drift) > 1 else drift[0]
    given |= {"levels": declared_levels(args.levels)} if args.levels else {}
    return given | ({"fit_intercept": False} if args.no_intercept else {})


def _template(model: Model) -> bl.OnlineRegression:
    return model._template if isinstance(model, bl.OnlinePerGroup) else model


def _model(args: argparse.Namespace, roles: State) -> Model:
    """A new one, or else the checkpoint's. Options that are given again must be the same."""
    given = _options(args)
    if not (args.checkpoint and os.path.exists(args.checkpoint)):
        stream = bl.OnlineRegression(**given)
        limit = {} if args.max_keys is None else {"max_keys": args.max_keys}
        return bl.OnlinePerGroup(stream, **limit) if roles["by"] else stream
    model = load_checkpoint(args.checkpoint)
    saved = _template(model)._settings
    before = saved.arguments() | (model._progress["roles"] if model._progress else roles)
    require_intact(set(_ROLES) <= set(before), "the checkpoint's columns")
    for name, value in given.items():
        try:
            value = Settings(**saved.arguments() | {name: value}).arguments()[name]
        except ValueError:
            value = object()  # it does not go with the others
        given[name] = value
    for name, value in (given | {name: own for name, own in roles.items() if own}).items():
        if not np.array_equal(value, before[name]):
            option = "--no-intercept" if name == "fit_intercept" else as_flag(name)
            raise ValueError(
                f"{args.checkpoint} was made with another {option}. Leave the option out to carry "
                "on, or start a new checkpoint"
            )
    if isinstance(model, bl.OnlinePerGroup):
        model._max_keys = args.max_keys or model._max_keys
    if isinstance(model, bl.OnlinePerGroup) != bool(before["by"]):
        needs = "takes no" if before["by"] else "has a stream for each key, so it needs"
        raise ValueError(f"{args.checkpoint} {needs} --by")
    return model


class _Streamer:
    def __init__(self, args: argparse.Namespace) -> None:
        lists = {name: listed(getattr(args, name)) for name in ("by", "features", "categorical")}
        roles = {name: lists.get(name, getattr(args, name)) for name in _ROLES}
        roles["delay"] = args.delay
        self._model = _model(args, roles)
        every = number(args.every, "--every", least=0)
        self.checkpoint = Checkpoint(self._model, args.checkpoint, roles, every)
        self._roles, self._level = self.checkpoint.roles, args.level
        self._delay = _span(self._roles.get("delay") or "0", "delay")
        self._keep = list(dict.fromkeys(listed(args.keep) or []))
        template = _template(self._model)
        design = (known := template._known_features()) and known.design
        text = design.parsed.text if design else template._settings.formula
        self._plan = Plan.of(text) if text else None
        if self._plan and (self._roles["target"] or self._roles["features"]):
            raise ValueError("a formula names the target and the features: leave those out")
        if not self._roles["target"] and not self._plan:
            raise ValueError("--target is needed, unless --formula or the checkpoint names it")
        self._undoes = args.original_scale
        if self._undoes and not self._plan:
            raise ValueError("--original-scale is for a stream that has a formula")
        self._results = ["row", "median" if self._undoes else "mean", "lower", "upper"]
        for name in set(self._keep).intersection(self._results):
            raise ValueError(f"cannot keep the column {name!r}: a result has that name")
        self._beside = [self._roles[role] for role in _ROLES[:4] if self._roles[role]]
        self._beside += self._roles["by"] or []
        named = self._beside + (self._roles["features"] or [])
        if len(set(named)) < len(named):
            raise ValueError(f"column {max(named, key=named.count)!r} is named by two options")
        self._text = text_options(args).checked()

    def request(self) -> Request:
        roles, template = self._roles, _template(self._model)
        known = template._known_features()
        if known and known.width and not known.columns:
            raise ValueError("the checkpoint has learned from arrays, so its columns have no names")
        columns = [*template._settings.rules.declared, *(known.inputs if known else ())]
        kinds = dict.fromkeys(roles["categorical"] or (), CATEGORY)
        kinds |= {column.name: column.kind for column in columns}
        kinds |= dict.fromkeys(roles["by"] or (), CATEGORY)
        kinds |= {
            roles[role]: DATE if role == "time" else NUMBER for role in _ROLES[:4] if roles[role]
        }
        is_open = not known or template._settings.grows
        features = roles["features"] or ([] if is_open or not known else known.names)
        if plan := self._plan:
            features = [*(known.names if known else plan.inputs), *plan.parsed.target_columns]
            is_open = not known and plan.takes_rest
        kept = [column.name for column in columns if column.name in self._keep]
        return Request(
            [*self._beside, *features, *kept, *(roles["categorical"] or ())],
            takes_rest=is_open and not roles["features"],
            kinds=kinds,
            text=self._text,
            levels={column.name: frozenset(column.seen) for column in columns},
            verbatim=self._keep,
        )

    def blocks(self, sources: list[str]) -> Iterator[RowBlock]:
        if sources == ["-"]:
            read, request = sys.stdin.buffer.read1, self.request()  # type: ignore[union-attr]
            yield from _wanted(arriving_blocks(read, "standard input", request), request)
            return
        for file in find_files(sources):
            request = self.request()
            if not os.path.isfile(file.path):
                with open(file.path, "rb") as pipe:
                    yield from _wanted(arriving_blocks(pipe.read1, file.path, request), request)
                continue
            with closing(FileReader(request).blocks([file])) as blocks:
                yield from self.checkpoint.new_rows(file.path, _wanted(blocks, request))

    def tables(self, sources: list[str], sink: Any) -> Iterator[Any]:
        """A block counts as done once its table has been written."""
        schema = None
        for block in self.blocks(sources):
            self.checkpoint.begin()
            try:
                trace = self._run(block)
            except (ValueError, TypeError):
                self.checkpoint.finish(0)  # a refusal changes nothing
                raise
            mean, ends = trace.mean, trace.interval(self._level)
            if self._undoes and hasattr(self._model, "formula_"):  # or no row has a forecast yet
                undo = self._model.formula_.original_scale
                mean, ends = undo(mean), undo(ends)
            results = [pa.array(own, from_pandas=True) for own in (mean, *ends)]
            numbers = pa.array(self.checkpoint.rows + 1 + np.arange(block.n_rows))
            kept = [plain(block.verbatim[name]) for name in self._keep]
            table = pa.table([*kept, numbers, *results], names=self._keep + self._results)
            schema = schema or table.schema
            yield table.cast(schema)
            sink.flush()
            self.checkpoint.finish(block.n_rows)

    def _run(self, block: RowBlock) -> bl.Trace:
        roles, skips = self._roles, _template(self._model)._settings.skips
        columns = {name: block.column(name) for name in block.names}
        y = None if self._plan else columns.pop(roles["target"]).array
        weight = columns.pop(roles["weight"]).array if roles["weight"] else None
        asides = {"time": roles["time"], "noise_scale": roles["noise_scale"], "delay": self._delay}
        asides |= {"groups": roles["by"]} if roles["by"] else {}
        try:
            return self._model.run(frame_of(columns, block.n_rows), y, weight, **asides)
        except (ValueError, TypeError) as error:
            # The model speaks of rows of X, so find the fault again in the terms of the file.
            advice = Message(
                "To learn nothing from such a row, set ", Option("missing"), ' to "skip"'
            )
            beside = {name: block.column(name) for name in self._beside if name != roles["target"]}
            refuse_bad_value(
                block, beside, weight=roles["weight"], if_missing="Every row needs one"
            )
            columns |= {name: block.column(name) for name in [roles["target"]] if name}
            refuse_bad_value(block, columns, weight=None, if_missing=None if skips else advice)
            raise ValueError(_in_terms_of(block, error)) from None


def _wanted(blocks: Iterator[RowBlock], request: Request) -> Iterator[RowBlock]:
    """Without the columns that are only kept, and without empty blocks."""
    for block in blocks:
        if block.n_rows:
            yield block._replace(names=list(filter(request.wants_values, block.names)))


def _in_terms_of(block: RowBlock, error: Exception) -> Message:
    def place(found: re.Match[str]) -> str:
        return f"at {block.where.row(int(found[1]))} of {block.where.name}"

    def spelt(text: str) -> str:
        text = re.sub(r"\bat row (\d+)", place, text).replace("Pass time", "Pass --time")
        return re.sub(r"^X\b", "the data", text)

    parts = getattr(error.args[0], "parts", [str(error)])
    return Message(*(spelt(part) if isinstance(part, str) else part for part in parts))


def stream(args: argparse.Namespace, sink: Any) -> None:
    if args.checkpoint:
        require_writable(args.checkpoint)
    streamer = _Streamer(args)
    checkpoint = streamer.checkpoint
    before = [signal.signal(each, checkpoint.stop) for each in _STOPS]
    try:
        write_tables(streamer.tables(args.data, sink), sink, as_parquet=False)
    finally:
        for each, handler in zip(_STOPS, before, strict=True):
            signal.signal(each, handler)
        checkpoint.save()
