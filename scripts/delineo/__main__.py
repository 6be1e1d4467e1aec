import sys

from delineo.cli import main

sys.exit(main())
