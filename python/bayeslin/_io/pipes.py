"""Delimited text from a pipe, as soon as each row is whole."""

import codecs
from collections.abc import Callable
from itertools import islice

from bayeslin._io.delimited import _Parser
from bayeslin._io.layout import find_layout
from bayeslin._io.records import LONGEST_RECORD, PASSAGE_BYTES, _as_it_is, _rewritten
from bayeslin._io.request import Request
from bayeslin._io.row_blocks import RowBlocks

_FEW_BYTES = 2**16  # of the first rows, which settle the layout


def arriving_blocks(read: Callable[[int], bytes], name: str, request: Request) -> RowBlocks:
    """`read` waits for one byte or more, and gives none at the end. Lines end with a line feed."""
    decoder = codecs.getincrementaldecoder(request.text.encoding or "utf-8")()
    data, line, parser, has_ended = b"", 1, None, False
    while not has_ended:
        more = read(PASSAGE_BYTES)
        has_ended = not more
        data += decoder.decode(more, has_ended).encode() if request.text.encoding else more
        if has_ended and not data.endswith(b"\n"):
            data += b"\n"
        if parser is None:
            data = data.removeprefix(codecs.BOM_UTF8)
            lines = (text for text in data.split(b"\n", 100)[:-1] if text.strip())
            wanted = 2 + (request.text.skip_rows or 0)  # a header, and a row
            if (
                not has_ended
                and len(list(islice(lines, wanted))) < min(wanted, 100)
                and len(data) < LONGEST_RECORD
            ):
                continue
            if not data.strip():
                return
            head = data[: data.find(b"\n", min(_FEW_BYTES, data.rfind(b"\n"))) + 1]
            layout = find_layout(head, name, set(request.names), request.text)
            parser, dialect = _Parser(name, layout, (), request), layout.dialect
            line, data = line + data[: layout.start].count(b"\n"), data[layout.start :]
        if whole := data[: data.rfind(b"\n") + 1]:
            passage = _as_it_is(whole, dialect, line) or _rewritten(whole, dialect, line, name)
            if passage.standard.lstrip(b"\r\n"):
                yield parser.block(passage, len(passage.raw))
            line, data = line + passage.raw.count(b"\n"), data[len(passage.raw) :]
        if data.strip() and (has_ended or len(data) > LONGEST_RECORD):
            problem = "a quote that is never closed" if b'"' in data else "no end"
            raise ValueError(f"{name} has {problem} at line {line}")
