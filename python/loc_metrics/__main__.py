"""Starting the command."""

import gc
import io
import sys


def run() -> None:
    # Imports make many objects and no garbage, yet collecting would take a fifth of a short run.
    gc.disable()
    from loc_metrics.interfaces.cli import main

    gc.freeze()
    gc.enable()
    # A pipe on Windows would be in cp1252, which lacks signs that the help has, such as minus.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    main(prog_name="loc-metrics")


if __name__ == "__main__":
    run()
