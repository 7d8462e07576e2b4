"""Errors as a page, or as a sentence that the page in the browser shows."""

import re
from urllib.parse import urlencode, urlsplit

import psycopg
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from starlette.exceptions import HTTPException
from starlette.types import Scope, Send

from orchestration.api.errors import STATUSES, message_of, status_of
from orchestration.common.errors import NotApplicableError
from orchestration.common.redaction import clean, describe
from orchestration.console.dependencies import NotSignedInError
from orchestration.console.headers import SECURITY_HEADERS
from orchestration.console.rendering import is_from_script, redirect, render
from orchestration.console.wording import sentence
from orchestration.settings.console import CONSOLE_PATH


def answer_errors(app: FastAPI) -> None:
    def known(request: Request, error: Exception) -> Response:
        # The error's text names the host and the role, which is not for strangers.
        if isinstance(error, psycopg.OperationalError) and not hasattr(request.state, "login"):
            return _problem(request, 503, "the database does not answer")
        return _problem(request, status_of(error), describe(error))

    for kind in STATUSES:
        app.add_exception_handler(kind, known)

    @app.exception_handler(NotApplicableError)
    def not_set_up(request: Request, error: NotApplicableError) -> Response:
        return _problem(request, 404, f"this part of Upkeep is not in use: {error}")

    @app.exception_handler(psycopg.Error)
    def from_database(request: Request, error: psycopg.Error) -> Response:
        return _problem(request, 503, f"the database refused: {describe(error)}")

    @app.exception_handler(NotSignedInError)
    def not_signed_in(request: Request, _: NotSignedInError) -> Response:
        page = urlsplit(request.headers.get("HX-Current-URL") or str(request.url))
        back = f"{page.path}?{page.query}".removesuffix("?")
        answer = redirect(request, f"{CONSOLE_PATH}/sign-in?{urlencode({'next': back})}")
        if is_from_script(request):
            answer.status_code = 401
        return answer

    @app.exception_handler(RequestValidationError)
    def invalid(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        field = "".join(map(str, first["loc"][1:2])).replace("_", " ")
        message = message_of(first).removeprefix("Value error, ")
        message = re.sub(r"^(String|Input) ", "it ", message)
        return _problem(request, 422, clean(f"check the field “{field}”: {message}"))

    @app.exception_handler(HTTPException)
    def routing(request: Request, error: HTTPException) -> Response:
        cause = "there is no such page" if error.status_code in (404, 405) else error.detail
        return _problem(request, error.status_code, cause)

    @app.exception_handler(Exception)
    def unexpected(request: Request, _: Exception) -> Response:
        # The API's gate logs it. This answer is sent from outside the console's middleware.
        answer = _problem(request, 500, "something went wrong; the server's log has the cause")
        answer.headers.update(SECURITY_HEADERS)
        return answer


async def refuse_forgery(scope: Scope, send: Send, _: object) -> None:
    text = "The form is too old, or came from another site. Reload the page, and allow cookies."
    await PlainTextResponse(text, 403)(scope, Request(scope).receive, send)


def _problem(request: Request, status: int, cause: str) -> Response:
    if is_from_script(request):
        return PlainTextResponse(sentence(cause), status)
    return render(request, "problem.html", status_code=status, status=status, cause=cause)
