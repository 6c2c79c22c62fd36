"""Messages that name options, which each interface then spells in its own way."""

from collections.abc import Callable
from typing import NamedTuple


class Option(NamedTuple):
    name: str
    in_python: str = ""  # where the bare name would not be enough


class Message(str):
    """The text of an error or a warning. It reads as for Python, and remembers its options."""

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: str | Option) -> "Message":
        flat = [item for part in parts for item in getattr(part, "parts", [part])]
        words = (part if isinstance(part, str) else part.in_python or part.name for part in flat)
        message = super().__new__(cls, "".join(words))
        message.parts = tuple(flat)
        return message

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """A pickled error holds plain text, and so names nothing private."""
        return str, (str(self),)

    def spelt(self, spell: Callable[[str], str]) -> str:
        """Return the text, with `spell(name)` for each option."""
        return "".join(part if isinstance(part, str) else spell(part.name) for part in self.parts)
