"""Where the command `upkeep` starts."""

import atexit
import gc
import os
from contextlib import suppress


def main() -> None:
    # Looking for garbage among fresh imports, and again at the end, is a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from orchestration import cli
    from orchestration.common.errors import UsageError
    from orchestration.settings.files import environment

    # Libraries read variables such as SSL_CERT_FILE themselves, and jobs get those from `.env`.
    with suppress(UsageError):  # the command reports a file that cannot be read
        os.environ.update({k: v for k, v in environment().items() if not k.startswith("UPKEEP_")})
    cli.main()


if __name__ == "__main__":
    main()
