"""What applications commonly call things. Each pattern is matched against a name's words."""

import re

from orchestration.common.wording import words_of


def singular(name: str) -> str:
    """A name's words, the last of them in the singular."""
    words = re.sub("people$", "person", words_of(name))
    return re.sub(r"(?<=ss|ch|sh)es$|(?<=x)es$|(?<![su])s$", "", re.sub("ies$", "y", words))


def _ending(words: str) -> re.Pattern[str]:
    return re.compile(f"(^|_)({words})$")


def _anywhere(words: str) -> re.Pattern[str]:
    return re.compile(f"(^|_)({words})($|_)")


# Tables, in the singular.
ORGANISATION = _ending(
    "org|organi[sz]ation|team|tenant|company|workspace|group|firma|firmen|store|shop|site|forum"
    "|board|channel|community|department|branch"
)
ACCOUNTING = _ending(
    "(invoice|credit_note|payslip)(_item|_line|_position)?"
    "|(rechnung|gutschrift)(en|s?_?position(en)?)?"
)
MEMBERSHIP = re.compile(r"member(ship)?$|collaborat|participa|_user$")
PROFILE = _ending("account|profile|userprofile|person|actor|author|avatar|identity")
IDENTIFIER_LIST = re.compile(r"(mail|phone)(_?(address|number))?$|(^|_)(identity|alias)$")
ADDRESS_BOOK = re.compile(r"(^|_)(contact|address_?book\w*|collected_address)$")
PARTICIPANT = re.compile(r"^(recipient|attendee|signer|signatory|invitee|participant|passenger)$")
SAID_BY_SOMEBODY = re.compile(r"^(article|message|comment|post|note|reply|attachment|upload)$")
CONFIGURATION = re.compile(r"(hook|integration|template|event_type|workflow)$")
CONTENT = re.compile(r"(data|content|meta|body|blob)$")
# What an order may point at, and yet is its own.
PART_OF_AN_ORDER = _ending("payment(_collection)?|fulfil?lment|shipment|line_item")
THREAD = _ending("topic|thread|discussion")
SETTING = _ending("setting|config|configuration|option")
API_KEY = _ending("api_?(key|token)")
STORED_FILE = re.compile(r"(attachment|upload)$")
WAY_TO_SIGN_IN = re.compile(
    r"(social|oauth|linked|connected|associated|external|provider)_?(account|auth|identity|login)"
    r"(_user)?$|(^|_)(sso|single_sign_on)_(record|user|identity)$"
)
LOG = re.compile(
    r"(log|log_?entry|audit|audit_trail|version|revision|history|event|activity|change)$"
)
LOG_OF_DEEDS = re.compile(r"(log|log_?entry|logging|audit|audit_trail|change)$")
HISTORY = re.compile(r"histor|(^|_)(version|aud|audit|log|archive|backup|bak|old|shadow)($|_)")
PUBLISHED = re.compile(r"wiki|(^|_)(new|announcement|category)$")  # `singular` makes news new
WRITTEN_TOGETHER = re.compile(r"(page|revision|document|image|template)$")
SAVED_VIEW = re.compile(r"(query|filter|search|view|dashboard|report)$")
SENT_TO_SOMEBODY = re.compile(r"notification|inbox|alert")
FILLED_IN_BY_SOMEBODY = re.compile(r"submission|response|answer|signup|registration|application")
ABOUT_SOMEBODY_ELSE = re.compile(r"invit|gift|recipient|referr|(^|_)(to|cc|bcc|friend|share)($|_)")

# Keys to people, without their `_id`.
REFERS = re.compile(
    r"refer(r|ee)|manag|supervis|boss|approv|assign|review(er|ed)|invit(er|ed)|sponsor|mentor"
    r"|recommend|moderat|impersonat|resolver|editor|sales_?rep|^history_|(^|_)(last|latest)_"
    r"|(?<!created)(?<!uploaded)(?<!added)(?<!sent)(?<!posted)(?<!submitted)(?<!written)_by($|_)"
    r"|vorgesetzt|werber|geworben|betreuer|bearbeiter|leiter"
)
FOUNDER = _anywhere("owner|creator|founder|uploader|(created|uploaded|added)_by|admin")
RECEIVER = _anywhere("recipient|receiver|target|to|followee|followed|friend|blocked|mentioned")
STAFF = _anywhere("agent|staff|employee|doctor|arzt|teacher|driver|operator|seller|mitarbeiter")
AUTHOR = _anywhere(
    "author|reporter|poster|sender|commenter|voter|follower|(sent|posted|submitted|written)_by"
)
ACTOR = _ending("actor|act_user|doer|performer")
ACTED_ON = re.compile(r"^(target|subject|affected)(_user)?$")
CUSTOMER = _anywhere("requester|subscriber|buyer|customer|patient|student|applicant|kunde")
USER = _ending("user|uid|account|member|person|actor|doer|principal|benutzer|whodunnit")
# Keys to things.
ONE_OF_MANY = _anywhere("last|latest|first|current|default|live|pinned|featured|accepted|active")

# Columns.
NOT_THEIR_OWN = re.compile(
    r"unconfirmed|unverified|pending|avatar|billing|support|emergency|guardian"
    r"|(^|_)(new|old|previous|change|temp|parent)($|_)"
)
USER_NAME = re.compile(r"^(user_?name|login|handle|nick_?name|screen_?name|display_name)$")
STRUCTURE = re.compile(
    r"(type|status|state|kind|role|locale|lang|language|currency|format|provider"
    r"|provider_id|action|level|visibility|colou?r|theme|version|scheme|method|mode|priority"
    r"|permissions?|scopes?|class|event|unit|sku|property|prop_key|notifications?)$"
)
OWN_ADDRESS = re.compile(
    r"(^|>)((user|customer|guest|recipient|to)_)?(e_?mail|mail|recipient)(_?address)?$"
)
TIME_ZONE = re.compile(r"time_?zone$")
DECIDER = re.compile(r"(finished|approved|reviewed|decided|rejected)_by|approver|reviewer")
EDIT_SUMMARY = re.compile(r"(^|_)(comments?|edit_summary|change_reason)$")
IS_PUBLIC = re.compile(r"^(is_)?(public|shared|visibility)$")
CHECKSUM = re.compile(r"(checksum|sha|md|etag|uuid|guid|_id|^id)$")
FREE_TEXT = re.compile(
    r"(notes?|comments?|remarks?|body|message|text|content|description|summary|reason|subject"
    r"|title|repr|label|data|payload|changes|details|value|params|args)(_html)?$"
)
# How a login is switched off.
SWITCHES_OFF = {
    _ending("active|enabled|can_log_?in"): "false",
    _ending("disabled|banned|blocked|locked|suspended|deactivated|prohibit_login"): "true",
    _ending("(disabled|banned|blocked|locked|suspended|deactivated)_(at|on)"): "now()",
}
SWITCH = re.compile(r"^((is|user|account)_)?(?!two|mfa|otp|email)[a-z]+(_(at|on|log_?in))?$")
