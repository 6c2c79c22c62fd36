"""The options of ``bayeslin stream``, as a new model, or checked against a checkpoint's."""

import argparse
import os
import re
from typing import Any

import numpy as np

import bayeslin as bl
from bayeslin._cli.checkpoints import Model, load_checkpoint
from bayeslin._cli.options import as_flag, declared_levels, listed
from bayeslin._models.online.settings import Settings
from bayeslin._persist.state import State, require_intact

ONE_COLUMN = ("target", "time", "weight", "noise_scale")
_LISTS = ("by", "features", "categorical")
_OPTIONS = (
    "half_life window drift alpha prior_precision noise_variance intercept_prior method missing "
    "grow unseen max_levels max_features formula family link"
)
_NANOSECONDS = {"ms": 1e6, "s": 1e9, "min": 60e9, "h": 3600e9, "d": 86400e9, "w": 604800e9}


def span(text: str, option: str) -> Any:
    """Read a number of rows, or a duration."""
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
    """Return those of the stream's arguments that were given."""
    given = {name: value for name in _OPTIONS.split() if (value := getattr(args, name)) is not None}
    for name in ("half_life", "window"):
        if given.get(name, "auto") != "auto":
            given[name] = span(given[name], name)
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


def open_model(args: argparse.Namespace) -> tuple[Model, State]:
    """Return the checkpoint's model and progress, or else new ones.

    The progress has the `roles` of the columns. Options that are given again must be the same.
    """
    given = _options(args)
    roles = {name: getattr(args, name) for name in (*ONE_COLUMN, "delay")}
    roles |= {name: listed(getattr(args, name)) for name in _LISTS}
    fresh: State = {"roles": roles, "rows": 0, "files": []}
    if not (args.checkpoint and os.path.exists(args.checkpoint)):
        stream = bl.OnlineRegression(**given)
        limit = {} if args.max_keys is None else {"max_keys": args.max_keys}
        return bl.OnlinePerGroup(stream, **limit) if roles["by"] else stream, fresh
    model, progress = load_checkpoint(args.checkpoint)
    progress = progress or fresh | {"roles": roles | {"began_in_python": True}}
    arguments = model._current.settings.arguments()
    before = arguments | progress["roles"]
    require_intact(roles.keys() <= before.keys(), "the checkpoint's columns")
    for name, value in given.items():
        try:
            given[name] = Settings(**arguments | {name: value}).arguments()[name]
        except ValueError:
            given[name] = object()  # it does not go with the others
    for name, value in (given | {name: role for name, role in roles.items() if role}).items():
        if not np.array_equal(value, before[name]):
            option = "--no-intercept" if name == "fit_intercept" else as_flag(name)
            raise ValueError(
                f"{args.checkpoint} was made with another {option}. Leave the option out to carry "
                "on, or start a new checkpoint"
            )
    if isinstance(model, bl.OnlinePerGroup) and args.max_keys:
        model._book.max_keys = args.max_keys
    if isinstance(model, bl.OnlinePerGroup) != bool(before["by"]):
        needs = "takes no" if before["by"] else "has a stream for each key, so it needs"
        raise ValueError(f"{args.checkpoint} {needs} --by")
    return model, progress
