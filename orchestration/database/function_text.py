"""Reads what a function writes to and calls, with PostgreSQL's own scanner.

Its parser for PL/pgSQL is no help here: without the catalogue, it refuses a function that
declares a variable of one of the application's types.
"""

from dataclasses import dataclass, field

_BEGINNINGS = [
    ("INSERT", ["INSERT", "INTO"]),
    ("INSERT", ["MERGE", "INTO"]),
    ("DELETE", ["DELETE_P", "FROM"]),
    ("UPDATE", ["UPDATE"]),
]
_DOT, _BRACKET, _SEMICOLON = (f"ASCII_{ord(character)}" for character in ".(;")


@dataclass
class FunctionText:
    writes: list[tuple[str, str | None, str]] = field(
        default_factory=list
    )  # command, schema, table
    calls: list[str] = field(default_factory=list)


def read_function(source: str) -> FunctionText:
    tokens, found = _tokens(source), FunctionText()
    kinds = [kind for kind, _ in tokens]
    for place, (_, word) in enumerate(tokens):
        if kinds[place + 1 : place + 2] == [_BRACKET]:
            found.calls.append(word)
        for command, beginning in _BEGINNINGS:
            if kinds[place : (end := place + len(beginning))] == beginning:
                match tokens[end : end + 3]:
                    case [(_, schema), (kind, _), (_, name)] if kind == _DOT:
                        found.writes.append((command, schema, name))
                    case [(_, name), *_]:
                        found.writes.append((command, None, name))
    return found


def _tokens(source: str) -> list[tuple[str, str]]:
    """The tokens with their kinds. A string that EXECUTE runs counts as code."""
    from pglast.parser import ParseError, scan  # it is slow to load

    try:
        scanned = scan(source)
    except ParseError:  # a part of a statement that is put together at run time
        return []
    tokens, is_executed = list[tuple[str, str]](), False
    for token in scanned:
        kind, text = token.name, source[token.start : token.end + 1]
        is_executed = kind == "EXECUTE" or (is_executed and kind != _SEMICOLON)
        if kind == "SCONST" and is_executed:
            quoted = text.split("$", 2)[2] if text[0] == "$" else text.partition("'")[2]
            tokens += _tokens(
                quoted.rsplit("$", 2)[0] if text[0] == "$" else quoted[:-1].replace("''", "'")
            )
        elif kind not in ("SQL_COMMENT", "C_COMMENT", "ONLY"):
            tokens.append((kind, text[1:-1].replace('""', '"') if text[0] == '"' else text.lower()))
    return tokens
