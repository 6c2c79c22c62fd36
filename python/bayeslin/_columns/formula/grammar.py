"""All that a formula may say. Anything else is refused here, before any of it is evaluated.

Formulaic evaluates Python, so it never sees the user's text: only a skeleton of operators, in which
each column, call and group term is a placeholder.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from difflib import get_close_matches
from typing import Any, NamedTuple, NoReturn

from bayeslin._columns.formula.nodes import (
    COLUMN,
    CONSTANT,
    FUNCTIONS,
    NAME,
    NEGATIVE,
    OPERATORS,
    SIGN_PRECEDENCE,
    Node,
    column,
)
from bayeslin._columns.formula.smooths.protocol import Option, Smooth
from bayeslin._columns.formula.smooths.table import SMOOTHS

MOST_CHARACTERS = 100_000
MOST_TERMS = 10_000  # that the operators may make, before repeats are removed
MOST_DEPTH = 50
MOST_JOINED = 50  # in one interaction, or in one key
MOST_DEGREE = 10

_TOKEN = re.compile(
    rf"\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>{NAME})"
    r"|(?P<word>'[a-z]+'|\"[a-z]+\")"
    r"|`(?P<quoted>[^`]+)`|(?P<symbol>\*\*|\|\||%in%|[<>=!]=|[-+*/:^~|%<>=,.(){}\[\]])|(?P<bad>\S))"
)
INTERCEPT = re.compile(r"(?<!\*\* )\b1\b")  # in a skeleton
_CALLS = (*FUNCTIONS, "I", "center", "scale", "C", "poly")  # and those of SMOOTHS
_TERM_OPERATORS = ({"*", "/", "%in%"}, {":"})  # from the loosest, after sums
_SHOWN = 30  # characters of the formula, in an error


class Bar(NamedTuple):
    """A group term, such as ``(1 + x | shop)``."""

    keys: tuple[str, ...]
    slopes: tuple[Node, ...]
    has_intercept: bool
    is_diagonal: bool


class Parsed(NamedTuple):
    text: str
    targets: tuple[Node, ...]
    atoms: tuple[Node, ...]  # atom j is vj in the skeleton
    skeleton: str
    bars: tuple[Bar, ...]
    has_dot: bool
    offsets: tuple[Node, ...]  # what each offset() holds
    dotted: tuple[Node, ...] | None = None  # the curves that s(.) stands for, if it has that

    @property
    def smooth_names(self) -> list[str]:
        names = [node.name for node in self.atoms if node.is_smooth]
        return names if self.dotted is None else ["s(.)", *names]

    @property
    def has_shape(self) -> bool:
        return any(node.is_smooth and node.value.direction for node in self.atoms)

    @property
    def keys(self) -> list[str]:
        """The columns that name groups."""
        return list(dict.fromkeys(name for bar in self.bars for name in bar.keys))

    @property
    def target_columns(self) -> list[str]:
        return list(dict.fromkeys(name for node in self.targets for name in node.columns))


def parse(text: object, rest: Sequence[str] = (), levelled: Sequence[str] = ()) -> Parsed:
    """`rest` are the columns that a dot stands for, of which the `levelled` are categorical."""
    if not isinstance(text, str):
        raise TypeError(f"formula must be text such as 'y ~ a + b', not {type(text).__name__}")
    if len(text) > MOST_CHARACTERS:
        raise ValueError(f"the formula has more than {MOST_CHARACTERS:,} characters")
    parsed = _Parser(str(text), rest, {}).formula()
    if parsed.dotted is None or not rest:
        return parsed
    # s(.) leaves alone the columns that the formula names elsewhere.
    bare = parse(text)
    named = {name for node in (*bare.atoms, *bare.offsets) for name in node.columns}
    bends = {name: name not in levelled for name in rest if name not in named}
    return _Parser(str(text), rest, bends).formula()


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


class _Terms(NamedTuple):
    skeleton: str
    size: int  # at most
    loner: str = ""  # one of them that can only be added


def _marked(crossed: _Terms) -> _Terms:
    """Put square brackets round terms that cross the intercept, which are expanded apart."""
    if INTERCEPT.search(crossed.skeleton):
        return crossed._replace(skeleton=f"[{crossed.skeleton}]")
    return crossed


def _is_wide(call: str) -> bool:
    """Whether a call makes several columns, so that nothing can be computed from it."""
    return call in ("C", "poly") or call in SMOOTHS


def _shortened(text: str) -> str:
    return f"{text[:_SHOWN]}..." if len(text) > _SHOWN else text


def _group_terms(tokens: Sequence[_Token]) -> set[int]:
    """Where each group term starts: just inside a bracket that has a bar of its own."""
    starts, opened = set(), []
    for at, token in enumerate(tokens):
        if token[:2] == ("symbol", "("):
            opened.append(at + 1)
        elif token[:2] == ("symbol", ")"):
            del opened[-1:]
        elif token.kind == "symbol" and token.text in ("|", "||"):
            starts.update(opened[-1:])
    return starts


class _Parser:
    """`bends` has the columns that s(.) stands for, and says whether each is to have a curve."""

    def __init__(self, text: str, rest: Sequence[str], bends: Mapping[str, bool]) -> None:
        self._text, self._rest, self._bends = text, rest, bends
        self._dotted: tuple[Node, ...] | None = None
        self._tokens = [
            _Token(
                str(found.lastgroup),
                found[str(found.lastgroup)],
                found.end() - len(found[0].lstrip()),
            )
            for found in _TOKEN.finditer(text.rstrip())
        ] + [_Token("end", "", len(text))]
        self._at = self._depth = 0
        self._bar_starts = _group_terms(self._tokens)
        self._atoms: dict[Node, int] = {}
        self._bars: list[Bar] = []
        self._offsets: list[Node] = []
        self._has_dot = False
        for self._at, token in enumerate(self._tokens):  # noqa: B020
            is_shape = self._tokens[self._at - 2].text == "shape" if token.kind == "word" else False
            if token.kind == "bad" or (token.kind == "word" and not is_shape):
                self._refuse(
                    "a formula holds only column names, numbers, arithmetic and the listed "
                    "functions. Put a name that has other characters between `backticks`"
                )
        self._at = 0

    def _refuse(self, reason: str, at: int | None = None) -> NoReturn:
        start = self._tokens[self._at if at is None else at].start
        rest = self._text[start:]
        place = f"at {_shortened(rest)!r}" if rest else "at its end"
        raise ValueError(f"the formula cannot be read {place}: {reason}")

    def _sees(self, *symbols: str, ahead: int = 0) -> bool:
        token = self._tokens[min(self._at + ahead, len(self._tokens) - 1)]
        return token.kind == "symbol" and token.text in symbols

    def _take(self, *symbols: str) -> str:
        return self._next().text if self._sees(*symbols) else ""

    def _next(self) -> _Token:
        self._at += 1
        return self._tokens[self._at - 1]

    def _expect(self, symbol: str) -> None:
        if not self._take(symbol):
            self._refuse(f"expected {symbol!r}")

    @contextmanager
    def _deeper(self) -> Iterator[None]:
        before = self._depth
        self._descend()
        yield
        self._depth = before

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > MOST_DEPTH:
            self._refuse(f"it is nested more than {MOST_DEPTH} deep")

    def formula(self) -> Parsed:
        if not any(token[:2] == ("symbol", "~") for token in self._tokens) or self._sees("~"):
            self._refuse("it needs a target and a tilde, as in 'y ~ a + b'")
        targets = [self._target()]
        while self._take("+"):
            targets.append(self._target())
        if not self._take("~"):
            self._refuse("expected '~'. Arithmetic on the target goes in I(), as in I(a / b) ~ x")
        if len({node.name for node in targets}) < len(targets):
            self._refuse("it has the same target twice", 0)
        skeleton = self._sum().skeleton
        if self._sees("|", "||"):
            self._refuse("a group term goes in brackets, as in (1 | shop)")
        if self._tokens[self._at].kind != "end":
            self._refuse("expected an operator. Put a name that has spaces between `backticks`")
        atoms, bars, offsets = tuple(self._atoms), tuple(self._bars), tuple(self._offsets)
        return Parsed(
            self._text, tuple(targets), atoms, skeleton, bars, self._has_dot, offsets, self._dotted
        )

    def _target(self) -> Node:
        start, node = self._at, self._atom()
        if _is_wide(node.kind):
            self._refuse(f"{node.kind}() cannot be a target", start)
        return node

    # The algebra of terms.

    def _sum(self) -> _Terms:
        pieces: list[str] = []
        count, loner = 0, ""
        sign = self._take("+", "-")
        while not pieces or (sign := self._take("+", "-")):
            start, terms = self._at, self._product(0)
            if terms.loner and sign == "-":
                self._refuse(f"{terms.loner} can only be added", start)
            pieces.append(f"{sign} {terms.skeleton}")
            count, loner = self._few(count + terms.size), loner or terms.loner
        return _Terms(" ".join(pieces), count, loner)

    def _few(self, count: int) -> int:
        if count > MOST_TERMS:
            self._refuse(f"it would expand to more than {MOST_TERMS:,} terms")
        return count

    def _require_short(self, joined: int) -> None:
        if joined > MOST_JOINED:
            self._refuse(f"it joins more than {MOST_JOINED} parts in one term")

    def _product(self, level: int) -> _Terms:
        if level == len(_TERM_OPERATORS):
            return self._power()
        left, joined = self._product(level + 1), 1
        while symbol := self._take(*_TERM_OPERATORS[level]):
            self._require_short(joined := joined + 1)
            start, right = self._at - 1, self._product(level + 1)
            self._refuse_loner(left.loner or right.loner, start)
            a, b = left.size, right.size
            count = {":": a * b, "*": a * b + a + b}.get(symbol, a + b)
            left = _Terms(f"{left.skeleton} {symbol} {right.skeleton}", self._few(count))
        return _marked(left) if joined > 1 else left

    def _refuse_loner(self, loner: str, at: int) -> None:
        if loner:
            advice = ". For a curve a level, write s(x, by=f)" if loner.startswith("s(") else ""
            self._refuse(f"{loner} cannot be part of an interaction{advice}", at)

    def _power(self) -> _Terms:
        terms = self._unit()
        if not self._take("**", "^"):
            return terms
        self._refuse_loner(terms.loner, self._at - 1)
        if terms.size == 1:
            self._refuse("this crosses terms. For a power of x, write I(x ** 2)", self._at - 1)
        power = self._whole("the power", 1, MOST_DEGREE)
        return _marked(_Terms(f"{terms.skeleton} ** {power}", self._few(terms.size**power)))

    def _unit(self) -> _Terms:
        if self._tokens[self._at].kind == "number":
            if self._tokens[self._at].text not in ("0", "1"):
                self._refuse(
                    "the only numbers among terms are 0 and 1. Arithmetic goes in I(), and a name "
                    "that starts with a digit between `backticks`"
                )
            return _Terms(self._next().text, 1)
        if self._take("."):
            self._has_dot = True
            names = [self._placeholder(column(name)) for name in self._rest] or ["dot"]
            return _Terms(f"({' + '.join(names)})", max(len(names), 2))
        if self._take("("):
            with self._deeper():
                terms = self._bar() if self._at in self._bar_starts else self._sum()
            self._expect(")")
            return terms._replace(skeleton=f"({terms.skeleton})")
        if self._tokens[self._at][:2] == ("name", "offset") and self._sees("(", ahead=1):
            return self._offset()
        if [token.text for token in self._tokens[self._at : self._at + 3]] == ["s", "(", "."]:
            return self._curves()
        node = self._atom()
        if not node.is_smooth:
            return _Terms(self._placeholder(node), 1)
        # Each level's curve needs a height of its own.
        names = [self._placeholder(part) for part in (*node.by, node)]
        return _Terms(f"({' + '.join(names)})", len(names), node.name)

    def _curves(self) -> _Terms:
        self._at += 3
        smooth = self._smooth("s", args := [column(".")])
        if len(args) > 1 or smooth.direction or smooth.is_stated or any(smooth.periods):
            self._refuse("s(.) takes only k. Give other options to a column's own s()")
        self._expect(")")
        nodes = [
            Node("s", (column(name),), smooth) if bends else column(name)
            for name, bends in self._bends.items()
        ]
        self._has_dot = True
        self._dotted = (*(self._dotted or ()), *(node for node in nodes if node.is_smooth))
        names = list(map(self._placeholder, nodes)) or ["dot"]
        return _Terms(f"({' + '.join(names)})", len(names), "s(.)")

    def _offset(self) -> _Terms:
        start = self._at
        self._at += 2
        node = self._expression()
        self._expect(")")
        if not node.columns or node.learners:
            self._refuse("an offset must be plain arithmetic on columns", start)
        self._offsets.append(node)
        return _Terms("group", 1, "an offset")  # like a group term, it makes no feature

    def _placeholder(self, node: Node) -> str:
        return f"v{self._atoms.setdefault(node, len(self._atoms))}"

    def _bar(self) -> _Terms:
        slopes, has_intercept, sign = [], True, self._take("+", "-") or "+"
        while sign:
            token = self._tokens[self._at]
            if token.kind == "number" and token.text in ("0", "1"):
                has_intercept = (self._next().text == "1") == (sign == "+")
            elif sign == "-" or (node := self._atom()).kind in ("poly", *SMOOTHS):
                self._refuse("only a sum of plain terms can vary by group", self._at - 1)
            else:
                slopes.append(node)
            sign = self._take("+", "-")
        if not (symbol := self._take("|", "||")):
            self._refuse("only a sum of plain terms can vary by group. For a:b, write I(a * b)")
        keys = [self._key()]
        while True:
            self._require_short(len(keys))
            if self._take(":"):
                keys.append(self._key())
                continue
            distinct = tuple(dict.fromkeys(keys))
            self._bars.append(Bar(distinct, tuple(slopes), has_intercept, symbol == "||"))
            if not self._take("/"):
                return _Terms("group", 1, "a group term")
            keys.append(self._key())

    def _key(self) -> str:
        start, node = self._at, self._atom()
        node = node.args[0] if node.kind == "C" else node
        if node.kind != COLUMN:
            self._refuse("groups must be named by columns", start)
        return node.value

    # Arithmetic.

    def _atom(self, *, is_operand: bool = False) -> Node:
        """A column, a call, or arithmetic in braces."""
        start, token = self._at, self._tokens[self._at]
        if self._take("{"):
            node = Node("I", (self._expression(),))
            self._expect("}")
        elif token.kind not in ("name", "quoted"):
            self._refuse("expected a column or a function")
        elif token.kind == "name" and self._sees("(", ahead=1):
            node = self._call()
        else:
            node = column(self._next().text)
        if not is_operand and not node.columns:
            self._refuse("a term must use a column", start)
        return node

    def _expression(self, least: int = 0) -> Node:
        with self._deeper():
            left = self._operand()
            while self._sees("^", *OPERATORS):
                symbol = self._tokens[self._at].text.replace("^", "**")
                if (precedence := OPERATORS[symbol][0]) < least:
                    break
                if precedence == 1 and left.kind in OPERATORS and OPERATORS[left.kind][0] == 1:
                    self._refuse("comparisons cannot be chained. Write (a < x) * (x < b)")
                self._next()
                self._descend()
                right = self._expression(SIGN_PRECEDENCE if symbol == "**" else precedence + 1)
                left = Node(symbol, (left, right))
            return left

    def _operand(self) -> Node:
        token = self._tokens[self._at]
        if sign := self._take("+", "-"):
            node = self._expression(SIGN_PRECEDENCE)
            return Node(NEGATIVE, (node,)) if sign == "-" else node
        if token.kind == "number":
            return Node(CONSTANT, value=self._number("a constant"))
        if token[:2] == ("name", "np.pi"):
            self._next()
            return Node(CONSTANT, value=math.pi)
        if self._take("("):
            node = self._expression()
            self._expect(")")
            return node
        start, node = self._at, self._atom(is_operand=True)
        if _is_wide(node.kind):
            self._refuse(f"nothing can be computed from {node.kind}()", start)
        return node

    def _call(self) -> Node:
        written = self._tokens[self._at].text
        name = written.removeprefix("np.") if written[3:] in FUNCTIONS else written
        if name == "offset":
            self._refuse("an offset can only be added, as a term of its own")
        if name not in (calls := (*_CALLS, *SMOOTHS)):
            near = get_close_matches(name, calls, 1)
            hint = f"Did you mean {near[0]}? " if near else ""
            listed = f"{hint}They are {', '.join(calls)}"
            self._refuse(f"{_shortened(name)} is not a listed function. {listed}")
        self._at += 2
        args = [self._expression()]
        value: Any = None
        if name in SMOOTHS:
            value = self._smooth(name, args)
        elif name == "poly":
            self._expect(",")
            self._at += 2 * (self._tokens[self._at].text == "degree" and self._sees("=", ahead=1))
            args, value = [Node("scale", tuple(args))], self._whole("the degree", 1, MOST_DEGREE)
        elif name in FUNCTIONS and FUNCTIONS[name].nin == 2:
            self._expect(",")
            args.append(self._expression())
        if self._sees(","):
            advice = ". To choose the baseline, give levels" if name == "C" else ""
            self._refuse(f"{name}() takes no more arguments{advice}")
        self._expect(")")
        if (name in ("center", "scale") or _is_wide(name)) and not args[0].columns:
            self._refuse(f"{name}() must be given a column", self._at - 1)
        return Node(name, tuple(args), value)

    def _smooth(self, call: str, args: list[Node]) -> Smooth:
        """Read the rest of a smooth term. Its other variables and its `by` join `args`."""
        kind = SMOOTHS[call]
        while len(args) < kind.n_variables:
            self._expect(",")
            args.append(self._expression())
        unused, options = ["by", *(field.name for field in fields(kind))], {}
        usage = f"{', '.join(f'{name}=' for name in unused[:-1])} or {unused[-1]}="
        while self._take(","):
            if (name := self._tokens[self._at].text) not in unused:
                columns = "one column" if kind.n_variables == 1 else f"{kind.n_variables} columns"
                self._refuse(f"{call}() takes {columns}, and then {usage}, once each")
            unused.remove(self._next().text)
            self._expect("=")
            if name != "by":
                options[name] = self._option(name)
                continue
            with self._deeper():
                args.append(self._atom())
            if args[-1].kind not in (COLUMN, "C"):
                self._refuse("by must be a column, or C() of one", self._at - 1)
        try:
            return kind.of(**options)
        except ValueError as error:
            reason = str(error)
        self._refuse(reason)

    def _option(self, name: str) -> Option:
        if name == "shape":
            if self._tokens[self._at].kind not in ("word", "name"):
                self._refuse("shape must be 'increasing' or 'decreasing'")
            return self._next().text.strip("'\"")
        if not self._take("["):
            return self._number(name)
        entries = [self._entry(name)]
        while self._take(","):
            entries.append(self._entry(name))
        self._expect("]")
        return tuple(entries)

    def _entry(self, name: str) -> float | None:
        if self._tokens[self._at][:2] != ("name", "None"):
            return self._number(f"each of {name}")
        self._next()
        return None

    def _number(self, what: str) -> float:
        sign = -1 if self._take("-") else 1
        token = self._tokens[self._at]
        if token.kind != "number" or not math.isfinite(float(token.text)):
            self._refuse(f"{what} must be a finite number")
        return sign * float(self._next().text)

    def _whole(self, what: str, least: int, most: int) -> int:
        if not (value := self._number(what)).is_integer() or not least <= value <= most:
            self._refuse(f"{what} must be a whole number from {least} to {most}", self._at - 1)
        return int(value)
