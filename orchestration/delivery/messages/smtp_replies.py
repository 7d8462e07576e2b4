"""Tells from a mail server's refusal whether the message or the path is to blame."""

import re
from typing import Literal

from orchestration.delivery.pauses import Fault
from orchestration.delivery.pauses.faults import Blame

Stage = Literal["connection", "login", "sender", "recipient", "message"]

_ENHANCED_CODE = re.compile(r"\s*[245]\.(\d{1,3})\.(\d{1,3})\b")
_CLOSING_OR_NO_LOGIN = (421, 454, 530, 534, 535, 538)
# An enhanced status code (RFC 3463) is class.subject.detail. By subject and detail:
_BY_DETAIL: dict[str, Blame] = {
    "1.7": "path",  # the sender's address
    "1.8": "path",
    "3.4": "item",  # too large
    "4.5": "path",  # congestion, or a sending quota
}
# And by subject alone. Routing, protocol and policy may each concern all mail, or just this one.
_BY_SUBJECT: dict[str, Blame] = {
    "1": "item",  # the address
    "2": "item",  # the mailbox
    "3": "path",  # the mail system
    "4": "likely_path",
    "5": "likely_path",
    "6": "item",  # the content
    "7": "likely_path",
}


def fault_of_reply(stage: Stage, code: int, text: str) -> Fault:
    """Only codes are passed on: a server's own words tend to quote the address."""
    enhanced = _ENHANCED_CODE.match(text)
    codes = f"{code} {enhanced[0].strip()}" if enhanced else str(code)
    if stage == "sender" and code == 552:  # MAIL FROM has stated the message's size
        stage = "message"
    cause = f"the mail server refused the {stage} ({codes})"
    if stage in ("connection", "login", "sender") or code in _CLOSING_OR_NO_LOGIN:
        fix = "; check UPKEEP_SMTP_URL and UPKEEP_MAIL_FROM" if code >= 500 else ""
        return Fault("path", cause + fix, needs_a_person=code >= 500)
    by_code = enhanced and (
        _BY_DETAIL.get(f"{enhanced[1]}.{enhanced[2]}") or _BY_SUBJECT.get(enhanced[1])
    )
    blame = by_code or _by_plain_code(stage, code, text)
    return Fault(blame, cause, is_final=blame == "item" and code >= 500)


def _by_plain_code(stage: Stage, code: int, text: str) -> Blame:
    is_about_the_mailbox = stage == "recipient" and code in (450, 501, 550, 551, 553)
    if code == 552 or (is_about_the_mailbox and "relay" not in text.lower()):
        return "item"
    return "likely_path" if code >= 500 else "unclear"
