"""Runs the simulator. It exits with 1 if any job failed."""

import sys

from checker.simulated.command import main

if __name__ == "__main__":
    sys.exit(main())
