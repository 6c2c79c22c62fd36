"""The options of a scan, checked: which columns of a table are read, and as what."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from bayeslin._base.arguments import choice, flag
from bayeslin._columns.census import Census
from bayeslin._columns.chunks import Chunk
from bayeslin._columns.classes import labels_in, require_two
from bayeslin._columns.preparation import AS_GIVEN, Preparation
from bayeslin._columns.roles import KEYS, NUMBERS, ROLES, Layout, columns_in, layout_in
from bayeslin._columns.rules import table_rules
from bayeslin._columns.schema import CATEGORY, MAX_LEVELS, NUMBER
from bayeslin._columns.text.notation import TextOptions, name_list
from bayeslin._columns.values import Values
from bayeslin._columns.weights import AUTO, UNSCALED, WEIGHT_KINDS
from bayeslin._io.request import Request
from bayeslin._scan.plans import Plan


class NewLabelsError(Exception):
    """A pass has met a label of the target for the first time. It holds all the labels so far."""


class ScanOptions:
    """The arguments of `bayeslin.scan`, and the roles that the caller `takes`, which name columns.

    The columns of a role are no features unless `features` lists them. `plan` changes as a formula
    learns from the rows, and `preparation` is None until a census of them has settled it.
    """

    def __init__(
        self,
        target: object,
        *,
        takes: Collection[str] = ROLES,
        takes_labels: bool = False,
        formula: object = None,
        features: object = None,
        categorical: object = None,
        missing: str = "raise",
        precise: bool = False,
        progress: bool | None = None,
        levels: object = None,
        max_levels: int = MAX_LEVELS,
        weight_kind: str = AUTO,
        **others: Any,
    ) -> None:
        self.roles = _layouts(
            {role: others.pop(role) for role in ("weight", *takes) if role in others}
        )
        if unknown := sorted(others.keys() - TextOptions._fields):
            hint = (
                "Use weight" if unknown[0] == "sample_weight" else "The options are those of scan"
            )
            raise TypeError(f"there is no option {unknown[0]!r}. {hint}")
        self.weight = next(iter(self.roles.get("weight", ())), None)
        self.weight_kind = choice(weight_kind, "weight_kind", WEIGHT_KINDS)
        self.limits_dense_levels = False  # whether a pass stops at a categorical of many levels
        self.apart: tuple[list[str], str] | None = None  # such columns, and the role they now have
        self.watcher: Callable[[Chunk], None] | None = None  # it sees each chunk as it is read
        self.subtracts_offset = False
        self.labels: tuple[str, ...] = ()  # of a target of text, as far as they are known
        self.restarts_for_labels = False  # otherwise `HeldRows` mends the earlier rows
        self.weighting = UNSCALED  # until a pass has tallied the weights
        self.plan = plan = None if formula is None else Plan.of(formula)
        if plan:
            _check_formula(plan, target, features, takes_groups=formula is plan)
            self.targets = plan.parsed.target_columns
            self.features = None if plan.takes_rest else plan.inputs
        elif target is None:
            raise TypeError("give a target, or a formula")
        else:
            self.targets = name_list(target, "target")
            self.features = None if features is None else name_list(features, "features")
        self._named = plan.named if plan else set()  # before a dot has added the others
        self.is_vector = isinstance(target, str)
        self.categorical = [] if categorical is None else name_list(categorical, "categorical")
        role_columns = [name for layout in self.roles.values() for name in columns_in(layout)]
        self.taken = list(dict.fromkeys(self.targets + role_columns))  # none is a default feature
        numeric = self.targets + self.columns_holding(NUMBERS)
        self.rules = table_rules(missing=missing, levels=levels, max_levels=max_levels)
        self.precise = flag(precise, "precise")
        self.progress = None if progress is None else flag(progress, "progress")
        self._check_names(numeric)
        declared = {column.name: frozenset(column.levels) for column in self.rules.declared}
        self.categorical += [*declared, *(plan.only_levels if plan else ())]
        self.preparation: Preparation | None = None
        if plan and plan.given:
            self.preparation = plan.given.preparation
        elif self.features is not None and not self.rules.imputes:
            self.preparation = AS_GIVEN
        self._before_reading = self.plan, self.preparation
        # One request serves all passes, so that they agree on the columns.
        self.request = Request(
            [*self.targets, *(self.features or self.categorical), *role_columns],
            takes_rest=self.features is None,
            kinds=dict.fromkeys(numeric, NUMBER) | dict.fromkeys(self.categorical, CATEGORY),
            text=TextOptions(**others).checked(),
            levels=declared,
            notation=(self.preparation or AS_GIVEN).notation,
            keys=self.columns_holding(KEYS),
        )
        is_bare = not plan or [node.name for node in plan.parsed.targets] == self.targets
        self.takes_labels = takes_labels and is_bare and len(self.targets) == 1
        if self.takes_labels:
            self.request.reader.may_be_labels = self.targets

    def note_labels(self, target: Values) -> None:
        if set(labels := labels_in(target, self.labels)) == set(self.labels):
            return
        require_two(labels, f"column {self.targets[0]!r}")
        if self.restarts_for_labels:
            raise NewLabelsError(labels)
        self.labels = labels

    def adopt_late_codes(self) -> bool:
        """Take for levels any numbers among which a pass met a code such as 02134.

        Return whether there were any, in which case all that the pass learned is forgotten.
        """
        reader = self.request.reader
        if not (names := reader.late_codes):
            return False
        reader.kinds |= dict.fromkeys(names, CATEGORY)
        reader.late_codes = set()
        self.plan, self.preparation = self._before_reading
        return True

    def used(self, names: Sequence[str]) -> list[str]:
        """Return those of a table's columns that are read."""
        left_out = dict(self.preparation.left_out) if self.preparation else {}
        names, plan = [name for name in names if name not in left_out], self.plan
        if not plan or self.features is not None:
            return names
        if plan.takes_rest:
            plan = plan.with_rest(tuple(name for name in names if name not in self.taken))
        wanted = {*plan.inputs, *self.taken}
        return [name for name in names if name in wanted]

    def features_among(self, names: Collection[str]) -> set[str]:
        """Return those of the columns that are read from which features are made."""
        named = self.features or self._named
        return set(names) - set(self.taken).difference(named)

    def optional_among(self, names: Collection[str]) -> set[str]:
        """Return the features that no option names, which may be left out."""
        if self.features is not None:
            return set()
        return set(names).difference(self.taken, self.categorical, self._named)

    def settle(self, census: Census | None) -> None:
        """Decide which features to leave out, and how to fill the gaps of the others."""
        self.preparation = AS_GIVEN
        if census:
            names = census.columns
            features, optional = self.features_among(names), self.optional_among(names)
            self.preparation = census.preparation(features, optional, self.rules)

    def columns_holding(self, kind: str) -> list[str]:
        layouts = (layout for role, layout in self.roles.items() if ROLES[role].holds == kind)
        return [name for layout in layouts for name in columns_in(layout)]

    def _check_names(self, numeric: list[str]) -> None:
        keys = self.columns_holding(KEYS)
        if not self.targets or (self.features == [] and not self.plan and not keys):
            raise ValueError(f"{'features' if self.targets else 'target'} names no column")
        if not self.plan:
            seen = set()
            for name in self.targets + (self.features or []):
                if name in seen or (name == self.weight and name not in self.targets):
                    raise ValueError(
                        f"column {name!r} is named twice in target, features and weight"
                    )
                seen.add(name)
        for name in self.categorical:
            is_unread = self.features is not None and name not in self.features + self.taken
            if name in numeric or is_unread:
                raise ValueError(f"categorical names {name!r}, which is not among the features")
        for name, *_ in self.rules.declared:
            if name in self.taken if self.features is None else name not in self.features:
                raise ValueError(f"levels names {name!r}, which is not among the features")
        for role, layout in self.roles.items():
            for name in columns_in(layout):
                if name in self.targets and ROLES[role].holds != NUMBERS:
                    raise ValueError(f"column {name!r} is named in both target and {role}")


def _check_formula(plan: Plan, target: object, features: object, *, takes_groups: bool) -> None:
    """A caller that passes a `Plan` has seen to its group terms."""
    if target is not None or features is not None:
        raise TypeError("a formula names the target and the features: leave those out")
    if plan.parsed.bars and not takes_groups:
        raise ValueError(
            "only bayeslin.fit takes a formula with a group term. To scan by group, give by"
        )
    if not plan.given and not plan.terms and not plan.parsed.bars and not plan.takes_rest:
        raise ValueError("the formula has no term and no intercept, so there is nothing to fit")


def _layouts(given: Mapping[str, object]) -> dict[str, Layout]:
    layouts = {}
    for role, names in given.items():
        if names is None:
            continue
        if role == "weight" and not isinstance(names, str):
            raise TypeError(f"weight must be the name of a column, not {type(names).__name__}")
        if not isinstance(names, str | list | tuple):
            raise TypeError(
                f"with a source, {role} must name columns, not be {type(names).__name__}"
            )
        listed = [names] if isinstance(names, str) else list(names)
        if (layout := layout_in(listed)) is None:
            name_list(listed, role)  # which refuses what is not text
            raise ValueError(f"{role} names no column")
        if len(layout) < len(listed):
            raise ValueError(f"{role} names a column twice")
        if ROLES[role].holds != KEYS and (count := len(columns_in(layout))) > 1:
            raise ValueError(f"{role} must be one column, not {count}")
        layouts[role] = layout
    return layouts
