"""Released pickles name the errors by this path."""

from bayeslin._base.errors import *  # noqa: F403
