from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestration.common import backoff
from orchestration.delivery.webhooks.results import wait_after
from orchestration.settings.delivery import BackoffSettings

steps = st.timedeltas(timedelta(milliseconds=1), timedelta(days=30))
counts = st.integers(-5, 2**31)


@given(steps, counts, steps)
def test_exponential_never_shrinks_and_never_passes_its_cap(step, failures, cap):
    wait, next_wait = (backoff.exponential(step, n, cap) for n in (failures, failures + 1))
    assert timedelta() < wait <= next_wait <= cap


@given(steps, counts)
def test_linear_stays_within_a_year(step, failures):
    assert step <= backoff.linear(step, failures) <= timedelta(days=365, seconds=1)


@given(st.text() | st.integers().map(str) | st.datetimes().map(datetime.ctime))
def test_any_retry_after_is_between_none_and_a_day(header):
    assert timedelta() <= backoff.retry_after(header, datetime.now(UTC)) <= timedelta(hours=24)


@given(st.integers(1, 40))
def test_jitter_takes_off_at_most_half(attempts):
    longest = min(timedelta(minutes=5) * 2 ** min(attempts - 1, 20), timedelta(hours=24))
    wait = wait_after(attempts, timedelta(), BackoffSettings(kind="exponential"))
    assert longest / 2 <= wait <= longest


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        (" 120 ", 120),
        ("1.5", 1.5),
        ("120s", 120),
        ("120, 120", 120),
        ("Sun, 01 Mar 2026 12:02:00 GMT", 120),
        ("Sunday, 01-Mar-26 12:02:00 GMT", 120),
        ("Sun Mar  1 12:02:00 2026", 120),
        ("2026-03-01T13:02:00.000+01:00", 120),
        ("1772366520", 120),
        ("1772366520000", 120),
        ("1772366000", 0),
        ("soon", 0),
    ],
)
def test_retry_after_is_read_by_the_servers_own_clock(header, seconds):
    headers = {"Retry-After": header, "Date": "Sun, 01 Mar 2026 12:00:00 GMT"}
    assert backoff.asked_for(headers) == timedelta(seconds=seconds)
