"""The manual is held against the code."""

import re
import tomllib

import pytest
from pydantic import BaseModel

from orchestration import Settings
from orchestration.api.app import create_app
from orchestration.audit.actions import AboutAttempt, names_of
from orchestration.health.checks import all_checks
from orchestration.settings import sections, tables
from orchestration.settings.data_map import MapSection
from orchestration.settings.jobs import SCHEDULES, SENSORS
from tests.support.helpers import ROOT
from tests.support.servers import Certificates

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "".join(path.read_text() for path in PAGES)


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


SETTINGS_PAGES = "".join(map(page, ("settings", "fitting", "rules", "data-map")))


def toml_in(text):
    return re.findall(r"```toml\n(.*?)```", text, re.DOTALL)


def keys_of(model):
    return [field.alias or name for name, field in model.model_fields.items()]


def test_the_documented_file_has_every_key_with_its_default(tmp_path, monkeypatch):
    [block] = toml_in(page("settings"))
    assert Settings(**tomllib.loads(block)).model_dump() == Settings().model_dump()
    (tmp_path / "templates").mkdir()
    Certificates()
    monkeypatch.setenv("TEMPORAL_API_KEY", "x")
    complete = Settings(**tomllib.loads(re.sub(r"^# ", "", block, flags=re.MULTILINE)))
    parts = [part for name, part in complete if isinstance(part, BaseModel) and name != "tables"]
    for part in parts:
        assert part.model_fields_set == set(type(part).model_fields)
        parts += [inner for _, inner in part if isinstance(inner, BaseModel)]


def test_every_variable_and_schedule_is_documented():
    plain = [name for name, value in Settings() if not isinstance(value, BaseModel | dict)]
    wanted = [f"{name.upper()}`" for name in plain]
    wanted += [f"| `{job}` | {f'`{cron}`' if cron else 'by'}" for job, cron in SCHEDULES.items()]
    assert [each for each in wanted if each not in page("settings")] == []


@pytest.mark.parametrize(
    "model",
    [tables.TableMapping, tables.RelatedTable, tables.OwnRule, MapSection, sections.JobSettings],
)
def test_every_key_of_a_mapping_is_documented(model):
    assert [key for key in keys_of(model) if f"`{key}" not in SETTINGS_PAGES] == []


@pytest.mark.parametrize(
    "block", toml_in("".join(map(page, ("fitting", "rules", "data-map", "register", "outside"))))
)
def test_the_examples_are_valid_settings(block):
    assert Settings(**tomllib.loads(block)).model_fields_set


def test_the_runbook_has_every_check_and_every_alert():
    source = "".join(path.read_text() for path in ROOT.glob("orchestration/**/*.py"))
    alerts = re.findall(r'Alert\(\s*"([A-Z ]+)"', source)
    assert len(alerts) > 10
    checks = [check.name_on_asset or check.name for check in all_checks(Settings())]
    assert [
        name for name in [*alerts, *checks] if name not in page("runbook") + page("checks")
    ] == []


@pytest.mark.slow
def test_every_route_is_documented():
    paths = create_app(Settings(api_token="x" * 16)).openapi()["paths"]
    routes = [f"{method.upper()} `{path}`" for path in paths for method in paths[path]]
    assert [route for route in routes if route not in MANUAL] == []


def test_every_sensor_and_every_outcome_of_a_dispatch_is_documented():
    assert [name for name in SENSORS if f"| `{name}` |" not in page("dagster")] == []
    outcomes = ["delivered", "failed", *names_of(AboutAttempt)]
    for name in ("dispatches", "api"):
        assert [each for each in outcomes if f"`{each}`" not in page(name)] == []


def anchors_in(path):
    """Its text with each heading as GitHub spells it in a link."""
    return re.sub(r"(?<=[^#]) ", "-", re.sub(r"[^\w #\n-]", "", path.read_text().lower()))


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, _, heading in (
        link.partition("#") for link in re.findall(r"]\(([^)]+)\)", path.read_text())
    ):
        linked = path.parent / target if target else path
        assert linked.exists()
        if heading:
            assert re.search(rf"^#+ {heading}$", anchors_in(linked), re.M)


def test_the_python_example_prints_what_its_comments_say(shop, capsys):
    [example] = re.findall(r"```python\n(.*?)```", page("python"), re.DOTALL)
    exec(example)
    assert capsys.readouterr().out.splitlines() == re.findall(r"# (.*)", example)


def test_the_python_page_names_operations_that_exist(app):
    with app.open() as upkeep:
        for group, names in re.findall(r"^\| `(\w+)` \| (.*) \|$", page("python"), re.MULTILINE):
            assert set(re.findall(r"\w+", names)) <= set(dir(getattr(upkeep, group))), group


def test_each_guarantee_names_tests_that_exist():
    guarantees = (ROOT / "README.md").read_text().partition("## Guarantees")[2].partition("##")[0]
    rows = [line for line in page("reliability").splitlines() if ".py::" in line]
    assert len(rows) == guarantees.count("- **")
    for file, name in re.findall(r"`(\S+\.py)::(\w+)`", page("reliability")):
        assert f"def {name}(" in (ROOT / "tests" / file).read_text()
