import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("0.2")
# The upgrade asks for these.
STATED_KEYS = {
    "customer": {"refers_to": ["referrer_id"]},
    "orders": {"refers_to": ["recipient_id"]},
}


@pytest.fixture
def left_by_0_2(app, instance):
    """The shop and its archives, with customer 3 erased, 4 held and waiting, and 5 proposed."""
    app.sql("DROP SCHEMA upkeep, public CASCADE; CREATE SCHEMA public")
    with app.connect() as connection:
        connection.execute((STORED / "database.sql").read_text())
    shutil.copytree(STORED / "archive", "archive")
    Path("files").mkdir()
    shutil.copy(STORED / "obligations.json", "files")
    app.configure((STORED / "settings.toml").read_text())
    app.configure(map=STATED_KEYS)
    return app


@pytest.fixture
def stored_by_0_2(left_by_0_2, upkeep):
    """The same, after the upgrade."""
    assert upkeep("migrate").status == 0
    return left_by_0_2
