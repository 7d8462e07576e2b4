"""Where the command `upkeep` starts."""

import atexit
import gc


def main() -> None:
    # Looking for garbage among fresh imports, and again at the end, is a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from orchestration import cli

    cli.main()


if __name__ == "__main__":
    main()
