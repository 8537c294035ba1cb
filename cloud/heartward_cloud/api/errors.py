"""The one shape that every error takes."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from heartward_cloud.buffer.client import REDIS_OUTAGE
from heartward_cloud.errors import ConflictError, NotFoundError
from heartward_cloud.store.database import SQL_OUTAGE
from heartward_shared.errors import HeartwardError

# A body may be wrong in thousands of places; the first few say enough.
MAX_CAUSES = 10
_CODES = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
    422: "invalid",
    429: "too_many_requests",
    503: "unavailable",
}


class Problem(BaseModel):
    """What went wrong: a fixed code for programs, and the cause in words."""

    code: str = Field(examples=["not_found"])
    message: str = Field(examples=["there is no patient 5f3c9a1e0b7d4c28"])


class ErrorBody(BaseModel):
    """The body of every response with a status of 400 or more."""

    error: Problem


def error_response(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    """Make an error response."""
    printable = message.encode(errors="replace").decode()
    body = ErrorBody(error=Problem(code=_CODES.get(status, "error"), message=printable))
    return JSONResponse(body.model_dump(), status, headers)


def _respond(_request: Request, error: Exception) -> JSONResponse:
    match error:
        case HTTPException():
            return error_response(error.status_code, error.detail, error.headers)
        case RequestValidationError():
            causes = (
                f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:MAX_CAUSES]
            )
            return error_response(422, "; ".join(causes))
        case NotFoundError():
            return error_response(HTTPStatus.NOT_FOUND, str(error))
        case ConflictError():
            return error_response(HTTPStatus.CONFLICT, str(error))
        case HeartwardError():
            return error_response(422, str(error))
    if isinstance(error, SQL_OUTAGE + REDIS_OUTAGE):
        store = "the database" if isinstance(error, SQL_OUTAGE) else "Redis"
        return error_response(HTTPStatus.SERVICE_UNAVAILABLE, f"{store} is unavailable", {"Retry-After": "2"})
    return error_response(
        HTTPStatus.INTERNAL_SERVER_ERROR, "an unexpected error, which the server has logged"
    )


def handle_errors(app: FastAPI) -> None:
    """Give all of an application's errors that shape."""
    for kind in (
        HTTPException,
        RequestValidationError,
        HeartwardError,
        *SQL_OUTAGE,
        *REDIS_OUTAGE,
        Exception,
    ):
        app.add_exception_handler(kind, _respond)
