from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from orchestration import backoff
from orchestration.dispatch.results import wait_after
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
