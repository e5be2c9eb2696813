"""`python -m trainreel`, which is the `trainreel` command."""

import sys

from trainreel.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
