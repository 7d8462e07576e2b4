"""Keeps text from being run as a formula when a CSV file is opened."""

import re

_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def as_text_cell(cell: object) -> object:
    looks_like_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if looks_like_formula and not _NUMBER.fullmatch(str(cell)) else cell
