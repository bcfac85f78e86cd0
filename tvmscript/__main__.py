import sys

from tvmscript.cli import main

sys.exit(main())
