"""`python -m trainreel.cli`, the older spelling of `python -m trainreel`, which scripts may still use."""

import sys

from trainreel.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
