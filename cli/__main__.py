import sys

from trainreel.cli.main import main

sys.exit(main())
