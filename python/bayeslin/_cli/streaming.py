"""``bayeslin stream``: each row is forecast as it comes, and then learned."""

import argparse
import os
import re
import sys
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

import bayeslin as bl
from bayeslin._base.arguments import number
from bayeslin._base.messages import Message, Option
from bayeslin._cli.appending import Appender
from bayeslin._cli.checkpoints import Checkpoint
from bayeslin._cli.options import listed, text_options
from bayeslin._cli.outputs import plain
from bayeslin._cli.stream_options import ONE_COLUMN, open_model, span
from bayeslin._columns.frames import frame_of
from bayeslin._columns.meanings import refuse_identifiers
from bayeslin._columns.schema import CATEGORY, DATE, NUMBER
from bayeslin._columns.text.notation import PLAIN
from bayeslin._io.copies import Copies
from bayeslin._io.delimited import text_blocks
from bayeslin._io.files import FileReader
from bayeslin._io.folders import File, find_files
from bayeslin._io.missing import refuse_bad_value
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlock, RowBlocks
from bayeslin._persist.atomic import require_writable
from bayeslin._scan.plans import Plan

_STANDARD_INPUT = "standard input"
_TO_SKIP = Message("To learn nothing from such a row, set ", Option("missing"), ' to "skip"')


class _Streamer:
    def __init__(self, args: argparse.Namespace, sink: Any) -> None:
        self._model, progress = open_model(args)
        every = number(args.every, "--every", least=0)
        self.checkpoint = Checkpoint(self._model, progress, args.checkpoint, every)
        self._output = Appender(sink, resumes=bool(args.checkpoint))
        self._roles = roles = progress["roles"]
        self._level, self._undoes = args.level, args.original_scale
        self._delay = span(roles["delay"] or "0", "delay")
        self._keep = list(dict.fromkeys(listed(args.keep) or []))
        self._text, self._is_log = text_options(args).checked(), bool(args.checkpoint)
        known, settings = self._model._current.known, self._model._current.settings
        text = known.design.parsed.text if known and known.design else settings.formula
        self._plan = Plan.of(text) if text else None
        if known and known.width and not known.columns:
            raise ValueError("the checkpoint has learned from arrays, so its columns have no names")
        if self._plan and (roles["target"] or roles["features"]):
            raise ValueError("a formula names the target and the features: leave those out")
        if not roles["target"] and not self._plan:
            raise ValueError("--target is needed, unless --formula or the checkpoint names it")
        if self._undoes and not self._plan:
            raise ValueError("--original-scale is for a stream that has a formula")
        parts = ["median" if self._undoes else "mean", "lower", "upper"]
        if self._plan and not self._undoes:
            target = self._plan.parsed.targets[0].name
            if [target] != self._plan.parsed.target_columns:  # it is transformed
                parts = [f"{target}_{part}" for part in parts]
        self._results = ["row", *parts]
        if both := set(self._keep).intersection(self._results):
            raise ValueError(f"cannot keep the column {min(both)!r}: a result has that name")
        self._with_roles = [*filter(None, map(roles.get, ONE_COLUMN)), *(roles["by"] or [])]
        named = self._with_roles + (roles["features"] or [])
        if len(set(named)) < len(named):
            raise ValueError(f"column {max(named, key=named.count)!r} is named by two options")

    def learn_from(self, sources: list[str]) -> None:
        files: list[Any] = [None] if sources == ["-"] else find_files(sources)
        copies = Copies(lambda file: _blocks(file, self._request()))
        for file in files:
            request, name = self._request(), file.path if file else _STANDARD_INPUT
            is_file = file is not None and os.path.isfile(name)
            if is_file and not file.size and len(files) > 1:
                continue  # a writer has left it empty
            blocks = self.checkpoint.new_rows(
                partial(_blocks, file, request), name, is_file=is_file
            )
            for block in copies.refusing(file, blocks) if is_file and not self._is_log else blocks:
                run, write = partial(self._run, block, request), partial(self._write, block)
                self.checkpoint.learn(block.n_rows, run, write)

    def _request(self) -> Request:
        """Ask for the columns that the model has by now, to be read as it has read them."""
        roles, state = self._roles, self._model._current
        known, settings = state.known, state.settings
        columns = [*settings.rules.declared, *(known.inputs if known else ())]
        kinds = dict.fromkeys(roles["categorical"] or (), CATEGORY)
        kinds |= {column.name: column.kind for column in columns}
        kinds |= dict.fromkeys(roles["by"] or (), CATEGORY)
        kinds |= {
            roles[role]: DATE if role == "time" else NUMBER for role in ONE_COLUMN if roles[role]
        }
        is_open = not known or settings.grows
        features = roles["features"] or (known.names if known and not is_open else [])
        if plan := self._plan:
            features = [*(known.names if known else plan.inputs), *plan.parsed.target_columns]
            is_open = not known and plan.takes_rest
        kept = [column.name for column in columns if column.name in self._keep]
        return Request(
            [*self._with_roles, *features, *kept, *(roles["categorical"] or ())],
            takes_rest=is_open and not roles["features"],
            kinds=kinds,
            text=self._text,
            levels={column.name: frozenset(column.seen) for column in columns},
            notation=known.notation if known else PLAIN,
            verbatim=self._keep,
            is_log=self._is_log,
        )

    def _run(self, block: RowBlock, request: Request) -> bl.Trace:
        model, roles = self._model, self._roles
        columns = {name: block.column(name) for name in block.names}
        y = None if self._plan else columns.pop(roles["target"]).array
        weight = columns.pop(roles["weight"]).array if roles["weight"] else None
        options = {"time": roles["time"], "noise_scale": roles["noise_scale"], "delay": self._delay}
        if isinstance(model, bl.OnlinePerGroup):
            options["groups"] = roles["by"]
            if not roles.get("began_in_python"):  # so its integer keys came as text too
                for name in roles["by"]:
                    model._book.allow_text(name, columns[name].levels)
        for name in roles["features"] or ():  # text that was asked for is used, however it repeats
            columns[name] = columns[name]._replace(is_declared=columns[name].kind == CATEGORY)
        frame, state = frame_of(columns, block.n_rows), model._current
        if request.takes_rest and state.settings.grows and not state.known:  # others check this
            refuse_identifiers(frame, self._with_roles, state.settings.rules, block.where.name)
        try:
            trace = model.run(frame, y, weight, **options)
        except (ValueError, TypeError) as error:
            # The model speaks of rows of X, so find the fault again in the terms of the file.
            needed = {
                name: block.column(name) for name in self._with_roles if name != roles["target"]
            }
            refuse_bad_value(
                block, needed, weight=roles["weight"], if_missing="Every row needs one"
            )
            columns |= {name: block.column(name) for name in [roles["target"]] if name}
            advice = None if model._current.settings.skips else _TO_SKIP
            refuse_bad_value(block, columns, weight=None, if_missing=advice)
            raise ValueError(_in_terms_of(block, error)) from None
        model._current = model._current.with_notation(request.notation)
        return trace

    def _write(self, block: RowBlock, trace: bl.Trace) -> None:
        mean, ends = trace.mean, trace.interval(self._level)
        if self._undoes and hasattr(self._model, "formula_"):  # or no row has a forecast yet
            undo = self._model.formula_.original_scale
            mean, ends = undo(mean), undo(ends)
        results = [pa.array(values, from_pandas=True) for values in (mean, *ends)]
        numbers = pa.array(self.checkpoint.rows + 1 + np.arange(block.n_rows))
        kept = [plain(block.verbatim[name]) for name in self._keep]
        self._output.write(pa.table([*kept, numbers, *results], names=self._keep + self._results))


def _blocks(file: File | None, request: Request) -> RowBlocks:
    """Read a file, or standard input. Leave out empty blocks, and columns that are only kept."""
    with ExitStack() as stack:
        if file and os.path.isfile(file.path):
            blocks = FileReader(request).blocks([file])
        else:
            pipe: Any = stack.enter_context(open(file.path, "rb")) if file else sys.stdin.buffer
            name = file.path if file else _STANDARD_INPUT
            blocks = text_blocks(pipe.read1, name, request, (), is_live=True)
        for block in stack.enter_context(closing(blocks)):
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
    streamer = _Streamer(args, sink)
    with streamer.checkpoint.saving_at_the_end():
        streamer.learn_from(args.data)
