import sys

from rsbjax.cli import main

sys.exit(main())
