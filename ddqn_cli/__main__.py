import sys

from ddqn_cli.cli import main

sys.exit(main())
