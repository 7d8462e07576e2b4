"""Errors and notes advise a command or a flag. Whoever reads them in the console has neither."""

import re

_ASK = "ask whoever runs Upkeep"
# By how the command or the flag begins. The first that fits is taken.
_INSTEAD = {
    "upkeep archive locate": f"{_ASK} to find the archive's files, or to give them up",
    "upkeep archive forget": f"{_ASK} to bring back what is missing, or to give the archive up",
    "upkeep archive rename": f"{_ASK} to fit the archive to the table as it is now",
    "upkeep dev": f"{_ASK} for a new link",
    "upkeep discover --review": f"{_ASK} to answer the data map's open questions",
    "upkeep discover": f"{_ASK} to complete the data map",
    "upkeep dlq": "see the page Dead letters",
    "upkeep doctor": f"{_ASK} to check its setup",
    "upkeep hold list": "see the page Holds",
    "upkeep hold": "move or release the hold on the page Holds",
    "upkeep lookup": f"{_ASK} for the keys behind the masks",
    "upkeep migrate": f"{_ASK} to migrate the database",
    "upkeep obligations apply": f"{_ASK} to apply that file, if it belongs to this database",
    "upkeep obligations export": f"{_ASK} to put the file back, or to export it again",
    "upkeep request": "see the page Requests",
    "upkeep status": "see the overview",
    "upkeep target": "see the page Targets",
    "upkeep token": "see the page Accounts",
    "upkeep user password": f"{_ASK} to arrange that",
    "upkeep user": "see the page Accounts",
    "--allow-writes-to": f"{_ASK} to disable the trigger meanwhile, or to accept its writes",
    "--limit": f"if that is right, {_ASK} to raise max_share, or to take a part at a time",
    "--only": "enter the request again, and tick each row that is meant",
    "--trust-keys": f"if no key has been reused, {_ASK} to restore it all the same",
    "--undecided": "enter the request again, and choose whether to include them",
}
_COMMAND = re.compile(
    r"`upkeep [a-z][^`]*`|(?:(?<=run: )|(?<=Next: ))upkeep [a-z].*|(?<![^\s(`])--[a-z][a-z-]+"
)
_BETWEEN_CLAUSES = re.compile(r"(\. Fix: |[.;] |\.?\n|\.$)")
_BEGINS_AS_ADVICE = re.compile(r"(answer|ask|give|if|next|run|see|start|use)\b", re.IGNORECASE)
# The rest of the advice for `--only`, which has no flag to be known by.
_HOW_TO_TYPE = re.compile(r"Write TABLE:KEY as in [^.]*")


def for_console(text: str) -> str:
    """Keep the cause, and put the console's own way, or whom to ask, in each command's place."""
    parts = _BETWEEN_CLAUSES.split(_HOW_TO_TYPE.sub("Choose among the candidates again", text))
    for place in range(0, len(parts), 2):
        if command := _COMMAND.search(parts[place]):
            clause = _reworded(parts[place], command, is_first=place == 0)
            begins_sentence = place > 0 and parts[place - 1] in (". ", ".\n", "\n")
            parts[place] = clause[0].upper() + clause[1:] if begins_sentence else clause
    return "".join(parts)


def _reworded(clause: str, command: re.Match[str], *, is_first: bool) -> str:
    name = command[0].strip("`")
    known = next((way for start, way in _INSTEAD.items() if name.startswith(start)), None)
    advice = known or f"{_ASK} for help"
    if _BEGINS_AS_ADVICE.match(clause) or (known and not is_first):
        return advice
    if cause := clause[: command.start()].rpartition(", ")[0]:
        return f"{cause}; {advice}"
    if is_first:  # the command is a part of the cause
        return _COMMAND.sub(lambda each: "the choice" if each[0][0] == "-" else "Upkeep", clause)
    return advice
