"""The folder with `dagster.yaml`."""

from pathlib import Path

from orchestration.common.local_files import write_file
from orchestration.settings import Settings
from orchestration.settings.files import environment

DAGSTER_YAML = Path(__file__).with_name("dagster.yaml")


def dagster_home(settings: Settings) -> Path:
    """The user's own DAGSTER_HOME, or one that is kept in step with this release."""
    if own := environment().get("DAGSTER_HOME"):
        return Path(own)
    home = settings.home / "dagster"
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.mkdir(exist_ok=True)
    write_file(home / "dagster.yaml", DAGSTER_YAML.read_bytes(), mode=0o644)
    return home
