"""Fixes the settings for this process and all that it starts.

`python -m orchestration.local.pinning PROGRAM …` does that for one of Dagster's programs.
"""

import os
import sys

from orchestration.common.errors import UsageError
from orchestration.settings import Settings, load_settings
from orchestration.settings.files import env_file, environment, pinned, require_env_file_in_utf8


def pin_settings() -> Settings:
    require_env_file_in_utf8()
    load_settings()  # some mistakes show only in the variables as they were exported
    variables = environment()
    # Dagster reads this one before it loads anything of Upkeep's.
    if env_file().get("DAGSTER_HOME") not in (None, variables.get("DAGSTER_HOME")):
        raise UsageError(
            "DAGSTER_HOME is exported, and .env has another value, which Dagster would take. "
            "Remove one of the two"
        )
    os.environ.update(pinned(variables))
    return load_settings()


if __name__ == "__main__":
    try:
        pin_settings()
    except UsageError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    os.execvp(sys.argv[1], sys.argv[1:])
