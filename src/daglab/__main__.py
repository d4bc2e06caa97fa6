"""The entry point of `python -m daglab`."""

import sys

INTERRUPTED_EXIT_CODE = 130

try:
    from daglab.cli import main
except KeyboardInterrupt:
    sys.exit(INTERRUPTED_EXIT_CODE)

main()
