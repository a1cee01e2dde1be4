"""`python -m opgraph` is the `opgraph` command."""

import sys

from .command import main

if __name__ == "__main__":
    sys.exit(main())
