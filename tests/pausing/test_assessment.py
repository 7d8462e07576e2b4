"""The rule itself, for any series of attempts."""

from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from orchestration.delivery.pauses import Assessment, Attempt, Fault, PathState
from orchestration.settings.delivery import PausingSettings

NOW = datetime(2026, 3, 1, tzinfo=UTC)
SETTINGS = PausingSettings(after_failures=4)


def series(*blames, **size):
    faults = st.sampled_from([blame and Fault(blame, f"a fault: {blame}") for blame in blames])
    return st.lists(faults, **size).map(lambda all: [Attempt(str(n), f) for n, f in enumerate(all)])


ANY_SERIES = series(None, "item", "unclear", "likely_path", "path")


def assessed(attempts, state=None, *, more_to_come=False):
    found = Assessment(SETTINGS, NOW, state or PathState(NOW))
    found.take(attempts, more_to_come=more_to_come)
    return found


@given(ANY_SERIES)
def test_each_attempt_is_decided_and_no_fault_of_the_path_is_counted(attempts):
    effects = assessed(attempts).effects
    allowed = {
        None: {"done"},
        "item": {"counted"},
        "unclear": {"counted", "uncounted"},
        "likely_path": {"uncounted"},
        "path": {"uncounted"},
    }
    for attempt in attempts:
        assert effects[attempt.item_id] in allowed[attempt.fault and attempt.fault.blame]


@given(ANY_SERIES, st.integers(0, 20))
def test_it_makes_no_difference_where_a_series_is_cut(attempts, cut):
    first = assessed(attempts[:cut], more_to_come=True)
    undecided = [each for each in attempts[:cut] if first.effects[each.item_id] == "undecided"]
    second, whole = assessed(undecided + attempts[cut:], first.state), assessed(attempts)
    assert first.effects | second.effects == whole.effects
    assert second.state == whole.state


@given(series("unclear", "likely_path", "path", min_size=SETTINGS.after_failures))
def test_what_an_outage_has_cost_comes_back_when_a_probe_confirms_it(attempts):
    state, counted = None, []
    for attempt in attempts:
        found = assessed([attempt], state)
        state = found.state
        counted += [key for key, effect in found.effects.items() if effect == "counted"]
    confirmed = assessed([Attempt("probe", Fault("unclear", "HTTP 500"), is_probe=True)], state)
    assert confirmed.has_confirmed
    assert confirmed.refunds == counted


@given(st.timedeltas(timedelta(), timedelta(days=3)), st.booleans())
def test_only_a_failed_probe_after_the_whole_period_gives_an_item_up(paused_for, is_probe):
    state = PathState(NOW, failures=4, paused_at=NOW - paused_for, is_confirmed=True)
    effects = assessed([Attempt("a", Fault("unclear", "HTTP 500"), is_probe)], state).effects
    assert (effects["a"] == "given_up") == (is_probe and paused_for >= SETTINGS.give_up_after)
