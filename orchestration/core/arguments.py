"""Checks a Python program's arguments against an operation's annotations.

The other surfaces have parsed their input already.
"""

from collections.abc import Callable
from functools import cache, wraps
from inspect import signature
from typing import IO, Annotated, Any
from uuid import UUID

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    validate_call,
)

from orchestration.common.errors import UsageError


def _open_file(given: object) -> object:
    if not hasattr(given, "write"):
        raise ValueError("give a file that is open for writing bytes")
    return given


Count = Annotated[int, Field(ge=0, lt=2**63)]
KeyText = Annotated[str, BeforeValidator(lambda key: str(key) if type(key) in (int, UUID) else key)]
WritableFile = Annotated[IO[bytes], PlainValidator(_open_file)]


def with_checked_arguments(operation: Any) -> Callable[..., Any]:
    """What clearly stands for the right type is converted, such as a day or a path in a text."""

    @wraps(operation)
    def checked(*given: object, **named: object) -> object:
        try:
            given, named = _parser(operation.__func__)(operation.__self__, *given, **named)
        except ValidationError as error:  # its own text would quote the argument
            names = dict(enumerate(signature(operation.__func__).parameters))
            place, message = (mistake := error.errors()[0])["loc"][0], mistake["msg"]
            name = names.get(place, f"argument {place}") if isinstance(place, int) else place
            raise UsageError(f"{operation.__name__}: {name}: {message}") from None
        return operation.__func__(*given, **named)

    return checked


@cache
def _parser(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def parsed(*given: object, **named: object) -> object:
        return given, named

    # A result's type may be one that is imported only when needed.
    parsed.__annotations__ = {k: v for k, v in function.__annotations__.items() if k != "return"}
    return validate_call(config=ConfigDict(arbitrary_types_allowed=True))(parsed)
