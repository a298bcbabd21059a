"""``python -m napari_mnn.cli``."""

from napari_mnn.cli import main

raise SystemExit(main())
