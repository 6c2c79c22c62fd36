"""The bytes of a text file as whole lines in UTF-8."""

import codecs
from collections.abc import Callable, Iterator

import pyarrow as pa

from bayeslin._base.errors import BayeslinWarning, warn
from bayeslin._base.messages import Message, Option
from bayeslin._io.request import Request

HEAD_BYTES = 2**18  # these settle the layout, and the kind of each column
PASSAGE_BYTES = 2**23  # enough to give several of pyarrow's threads a megabyte each
LONGEST_RECORD = 2**26  # beyond this, a line or a quote is taken never to end
_BINARY_BYTES = 4096  # nearly any file that is not text has a NUL this early


def whole_lines(read: Callable[[int], bytes], path: str, request: Request) -> Iterator[bytes]:
    """Give as many whole lines at a time as `read` has ready. It gives no bytes at the end."""
    data, rest = read(HEAD_BYTES), b""
    # Text in another encoding hardly ever passes for UTF-8, so that overrules what a model recalls.
    is_surely_utf8 = not data.isascii() and _is_utf8(data[: data.rfind(b"\n") + 1])
    remembered = None if is_surely_utf8 else request.reader.remembered.encoding
    encoding = request.text.encoding or remembered
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    if not encoding and b"\0" in data[:_BINARY_BYTES].partition(b"\n")[0]:
        raise _undecodable(path, "UTF-8", "it has NUL bytes")
    try:
        if not decoder:
            data = data.removeprefix(codecs.BOM_UTF8) or read(HEAD_BYTES)
        while data:
            if decoder:
                data = decoder.decode(data).removeprefix("\ufeff").encode()
            # A return at the very end may be the first half of a line end.
            size = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
            if size:
                yield _checked(b"".join([rest, memoryview(data)[:size]]))
            rest = data[size:] if size else rest + data
            if len(rest) > LONGEST_RECORD:
                raise ValueError(f"{path} has a line that does not end")
            data = read(PASSAGE_BYTES)
        if request.is_log:
            if rest.strip():
                warn_of_unfinished_line(path)
        elif rest := rest + (decoder.decode(b"", True).encode() if decoder else b""):
            yield _checked(rest + b"\n")
    except UnicodeDecodeError as error:
        start = error.object.rfind(b"\n", 0, error.start) + 1
        shown = error.object[max(start, error.start - 20) : error.end + 10].splitlines()[0]
        raise _undecodable(
            path, encoding or "UTF-8", f"it has the bytes {repr(shown)[1:]}"
        ) from None
    except UnicodeError as error:
        raise _undecodable(path, encoding or "UTF-8", str(error)) from None


def warn_of_unfinished_line(path: str) -> None:
    warn(f"{path} ends in an unfinished line, which is left until it is complete", BayeslinWarning)


def _is_utf8(data: bytes) -> bool:
    try:  # Arrow checks several times faster than Python decodes
        return data.isascii() or bool(pa.array([data]).cast(pa.string()))
    except pa.ArrowInvalid:
        return False


def _checked(data: bytes) -> bytes:
    return data if _is_utf8(data) else data.decode().encode()


def _undecodable(path: str, encoding: str, reason: str) -> ValueError:
    return ValueError(
        Message(
            f"{path} is not {encoding} text: {reason}. Set ",
            Option("encoding"),
            " to its own, such as 'cp1252' or 'utf-16'. A workbook or a compressed file needs its "
            "suffix, such as .xlsx or .gz",
        )
    )
