"""`python -m gpusolve` is the `gpusolve` command."""

import sys

from gpusolve.cli import main

if __name__ == "__main__":
    sys.exit(main())
