"""Running a stream over a source of any size, for `bayeslin.fit`."""

from typing import Any

from bayeslin._columns.chunks import Chunk
from bayeslin._columns.frames import frame_of
from bayeslin._io.sources import can_repeat, read_blocks
from bayeslin._models.online.formulas import stream_plan
from bayeslin._models.online.regression import OnlineRegression
from bayeslin._scan.options import ScanOptions
from bayeslin._scan.plans import Plan
from bayeslin._scan.source import open_source
from bayeslin._scan.tables import Table


def fit_stream(
    plan: Plan, source: object, model: OnlineRegression, options: dict[str, Any]
) -> OnlineRegression:
    """Return a stream like `model` that has learned the source's rows in order.

    `options` has any of the stream's arguments, `delay`, and the options of `scan`.
    """
    if model.n_samples_:
        raise ValueError(
            "model must be a stream that has had no rows. To carry one on, use its run"
        )
    arguments = model._current.settings.arguments()
    arguments |= {name: options.pop(name) for name in arguments.keys() & options.keys()}
    arguments["formula"], delay = stream_plan(plan), options.pop("delay", 0)
    stream = OnlineRegression(**arguments)
    roles: dict[str, Any] = {name: options.get(name) for name in ("time", "noise_scale")}
    options |= {name: arguments[name] for name in ("formula", "levels", "max_levels")}
    options |= {"takes": roles, "missing": stream._current.settings.table_rules.missing}
    if can_repeat(source):  # a first pass finds the levels that the first block lacks

        def note(chunk: Chunk) -> None:
            arguments["formula"] = plan.with_features(chunk.schema.features)

        open_source(source, once=True, **options).ordered(note)
        stream = OnlineRegression(**arguments)
    scan, weight = ScanOptions(None, **options), options.get("weight")
    with read_blocks(source, scan.request, scan.progress) as blocks:
        for block in blocks:
            columns = Table(block, scan).columns
            frame = frame_of(columns, block.n_rows)._replace(labels=[weight] if weight else [])
            stream.run(frame, None, columns[weight].array if weight else None, delay=delay, **roles)
    stream._current = stream._current.with_notation(scan.request.notation)
    return stream
