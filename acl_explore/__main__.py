import sys

from acl_explore.cli import main

sys.exit(main())
