"""Every failure as RFC 9457 problem+json, rendered here and nowhere else."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, NotRequired

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from typing_extensions import TypedDict

from clusterd import errors
from clusterd.api.services import services_of
from clusterd.storage.blobs import DamagedFileError

MEDIA_TYPE = "application/problem+json"


class Problem(TypedDict):
    """Describes a failure.

    `code` is stable; `detail` names the cause, the place and the remedy; `option` would settle it.
    """

    status: int
    title: str
    code: str
    detail: str
    option: NotRequired[str]


STATUS: dict[type[errors.ClusterdError], int] = {
    errors.UnreadableError: 400,
    errors.UnauthenticatedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.TooLargeError: 413,
    errors.UnsupportedFormatError: 415,
    errors.InvalidInputError: 422,
    errors.BusyError: 429,
    errors.InternalError: 500,
    DamagedFileError: 500,
    errors.UnavailableError: 503,
    errors.DiskFullError: 507,
}
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "2"}, 503: {"Retry-After": "2"}}


def _problem(status: int, code: str, detail: str) -> Problem:
    return Problem(status=status, title=HTTPStatus(status).phrase, code=code, detail=detail)


def problem_of(error: errors.ClusterdError) -> Problem:
    """Returns the problem document of an error."""
    problem = _problem(STATUS[type(error)], error.code, error.detail)
    if error.option:
        problem["option"] = error.option
    return problem


def _response(problem: Problem, headers: Mapping[str, str] | None = None) -> JSONResponse:
    # A name from a file can hold half of a surrogate pair, which is not UTF-8.
    problem["detail"] = problem["detail"].encode(errors="replace").decode()
    return JSONResponse(problem, problem["status"], headers or HEADERS.get(problem["status"]), MEDIA_TYPE)


def response_of(error: errors.ClusterdError) -> JSONResponse:
    """Returns the HTTP response to an error."""
    return _response(problem_of(error))


def declared(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Returns a route's errors, for OpenAPI; `openapi.py` describes each status."""
    return {status: {"model": Problem} for status in statuses}


def install(app: FastAPI) -> None:
    """Makes the application answer every exception with a problem."""

    @app.exception_handler(Exception)
    async def any_other(_: Request, error: Exception) -> JSONResponse:
        """Starlette raises it again afterwards, and AuthMiddleware logs it."""
        return response_of(errors.explained(error) or errors.unexpected())

    @app.exception_handler(errors.ClusterdError)
    async def ours(_: Request, error: errors.ClusterdError) -> JSONResponse:
        return response_of(error)

    @app.exception_handler(DamagedFileError)
    def damaged_or_deleted(request: Request, error: DamagedFileError) -> JSONResponse:
        """Not a coroutine, so that it asks the database from a thread."""
        return response_of(services_of(request).store.diagnose(error))

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        return _response(_problem(422, "invalid_option", f"{str(first['loc'][1])[:40]}: {first['msg']}."))

    @app.exception_handler(HTTPException)
    async def no_such_route(_: Request, error: HTTPException) -> JSONResponse:
        code = HTTPStatus(error.status_code).name.lower()
        return _response(
            _problem(error.status_code, code, f"{error.detail}. /docs lists the routes and their methods."),
            error.headers,
        )
