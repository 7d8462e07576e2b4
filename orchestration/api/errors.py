"""Errors as answers."""

from collections.abc import Mapping
from typing import Any

import psycopg
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from orchestration.common.errors import (
    ConflictError,
    ForbiddenError,
    NotFoundError,
    UpkeepError,
    UsageError,
)
from orchestration.common.redaction import clean, describe

STATUSES: dict[type[Exception], int] = {
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    UsageError: 422,
    psycopg.errors.UntranslatableCharacter: 422,
    UpkeepError: 503,
    psycopg.OperationalError: 503,
}

_MEANINGS_OF_PATTERNS = {
    r"^[^\x00-\x1f]+$": "String should be one line of text, without control characters",
    r"^[^\x00]*$": "String should have no NUL character",
}


class ErrorBody(BaseModel):
    error: str
    fields: list[str] = []


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorBody, "description": description}
    for status, description in {
        400: "The body cannot be read",
        401: "The token is missing or wrong",
        403: "The token's roles do not allow this",
        404: "There is no such thing",
        409: "Its state rules this out",
        413: "The body is over 1 MB",
        422: "A field is wrong",
        503: "The database, Dagster or the order service did not answer",
    }.items()
}


def problem(status: int, error: str, fields: list[str] | None = None) -> JSONResponse:
    return JSONResponse(ErrorBody(error=error, fields=fields or []).model_dump(), status)


def status_of(error: Exception) -> int:
    return next(status for kind, status in STATUSES.items() if isinstance(error, kind))


def message_of(mistake: Mapping[str, Any]) -> str:
    """What is wrong with a field. For a pattern, pydantic would quote the regular expression."""
    if mistake["type"] == "string_pattern_mismatch":
        return _MEANINGS_OF_PATTERNS.get(mistake["ctx"]["pattern"], "String has the wrong form")
    return clean(mistake["msg"])


def answer_errors(app: FastAPI) -> None:
    def known(_: Request, error: Exception) -> JSONResponse:
        return problem(status_of(error), describe(error))

    for kind in STATUSES:
        app.add_exception_handler(kind, known)

    @app.exception_handler(RequestValidationError)
    def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        mistakes = {
            clean(".".join(map(str, each["loc"][1:])) if each["type"] != "json_invalid" else "")
            or "body": message_of(each)
            for each in error.errors()[:20]
        }
        return problem(422, "; ".join(map(": ".join, mistakes.items())), list(mistakes))

    @app.exception_handler(HTTPException)
    def routing(_: Request, error: HTTPException) -> JSONResponse:
        answer = problem(error.status_code, error.detail)
        answer.headers.update(error.headers or {})
        return answer
