"""Names come from users' files, and must stay text wherever they are written."""

import re

# A spreadsheet runs a cell that starts like this, unless the cell is just a number. These suit both
# Python's regular expressions and Arrow's.
FORMULA = "^(\\s*[-=+@\uff1d\uff0b\uff0d\uff20]|[\\t\\r\\n])"
JUST_A_NUMBER = r"^ *[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)? *$"

# An underscore inside a word is no emphasis. The last three would start a link.
_MARKUP = r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|@|:(?=//)|(?<=www)\."

# A bracket or a star would be taken for an argument of the line break before it.
_LATEX = str.maketrans(
    {symbol: "\\" + symbol for symbol in "{}$&#_%"}
    | {symbol: "{" + symbol + "}" for symbol in "[]*`"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def printable(text: str) -> str:
    """Escape any control characters, which would steer a terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def for_spreadsheet(text: str) -> str:
    return f"'{text}" if re.match(FORMULA, text) and not re.match(JUST_A_NUMBER, text) else text


def for_latex(text: str) -> str:
    return printable(text).translate(_LATEX)


def for_markdown(text: str) -> str:
    return re.sub(_MARKUP, r"\\\g<0>", printable(text))
