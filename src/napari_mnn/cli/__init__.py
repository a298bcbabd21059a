"""The ``napari-mnn`` command. It loads napari and Qt only to show the demo."""

import sys
from collections.abc import Sequence

from napari_mnn.cli.arguments import build_parser, explain, file_request, given_options
from napari_mnn.cli.diagnose import diagnose_all
from napari_mnn.cli.restore import restore_all


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status.

    That is 0 if all went well, 1 if some input failed, 2 if nothing could be tried, and 130 if
    the user interrupted it.
    """
    arguments = build_parser().parse_args(argv)
    try:
        if arguments.command == "demo":
            from napari_mnn.cli.demo import demo

            return demo(window=arguments.window)
        if arguments.command == "diagnose":
            return diagnose_all(arguments.inputs, arguments.variable, given_options(arguments))
        return restore_all(file_request(arguments), quiet=arguments.quiet)
    except (ValueError, TypeError, OSError, ImportError) as error:
        print(f"napari-mnn: error: {explain(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nInterrupted. Run the same command again to go on.", file=sys.stderr)
        return 130
