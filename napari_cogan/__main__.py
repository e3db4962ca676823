import sys

from napari_cogan.cli import main

sys.exit(main())
