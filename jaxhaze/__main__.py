import sys

from jaxhaze.cli.main import main

sys.exit(main())
