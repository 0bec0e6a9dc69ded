"""Starting the command."""

import gc


def run() -> None:
    # Imports make many objects and no garbage, yet collecting would take a fifth of a short run.
    gc.disable()
    from loc_metrics.interfaces.cli import main

    gc.freeze()
    gc.enable()
    main(prog_name="loc-metrics")


if __name__ == "__main__":
    run()
