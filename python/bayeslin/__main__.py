"""``python -m bayeslin`` is the command line."""

import sys

from bayeslin._cli import main

if __name__ == "__main__":
    sys.exit(main())
