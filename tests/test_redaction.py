import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestration.common.redaction import clean, describe


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("mail to hans@example.org bounced", "mail to [address] bounced"),
        ("POST https://u:pw@example.com/bot123 failed", "POST [url] failed"),
        ("call +49 30 23125 001 now", "call [number] now"),
        ("Bearer abc123 and token=xyz", "Bearer [secret] and token=[secret]"),
        ("order ORD-0001234567 of 2026-01-05", "order ORD-0001234567 of 2026-01-05"),
    ],
)
def test_clean_masks_what_is_personal_or_secret(text, cleaned):
    assert clean(text) == cleaned


@given(st.text(st.characters(exclude_categories=())))
def test_clean_text_is_one_short_line_that_can_be_stored(text):
    cleaned = clean(text)
    assert len(cleaned) <= 200
    assert len(cleaned.splitlines()) <= 1
    assert b"\0" not in cleaned.encode()


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT 'MARKER'::integer",
        "INSERT INTO leads (company_name, notes) VALUES (NULL, 'MARKER')",
        "DO $$ BEGIN RAISE 'no MARKER'; END $$",
        "DO $$ BEGIN RAISE 'no MARKER' USING ERRCODE = '42501'; END $$",
    ],
)
def test_database_errors_are_named_without_their_values(app, statement):
    with pytest.raises(psycopg.Error, match="MARKER") as raised:
        app.sql(statement)
    assert raised.value.sqlstate in describe(raised.value)
    assert "MARKER" not in describe(raised.value)


def test_other_errors_are_named_by_their_kind_alone():
    assert describe(ExceptionGroup("x", [KeyError("MARKER")])) == "KeyError"
