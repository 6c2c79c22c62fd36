"""The former home of `as_one_part`, until its last users have switched."""

from bayeslin._columns.levels import as_one_part

__all__ = ["as_one_part"]
