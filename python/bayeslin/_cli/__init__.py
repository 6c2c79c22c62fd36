"""The command line."""

from bayeslin._cli.commands import main

__all__ = ["main"]
