"""The drafted map, on the smallest of the applications that `make apps` measures."""

from apps.measuring import measure


def test_the_draft_erases_a_person_from_better_auth_and_nobody_else(cluster, program):
    program("npm")
    result = measure(cluster.server, "better-auth")
    score = result.score
    wrong = score.false_complete, score.others_destroyed, score.others_handed_over
    assert (*wrong, score.secrets_handed_over) == ([], [], [], [])
    assert max(len(score.not_erased), len(score.not_handed_over)) <= 0.04 * score.values
    assert (score.complete > 0, result.questions <= result.tables / 4) == (True, True)
    assert result.before == {"password": True, "token": True, "pages": True}
    assert result.after == {"password": False, "token": False, "pages": True}
