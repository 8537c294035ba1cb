"""The one shape that every error takes, except under FHIR, which has its own."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from heartward_cloud.buffer.client import REDIS_OUTAGE
from heartward_cloud.errors import ConflictError, NotFoundError
from heartward_cloud.exchange.fhir.searching import PREFIX as FHIR_PREFIX
from heartward_cloud.exchange.fhir.searching import operation_outcome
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


def _explain(error: Exception) -> tuple[int, str, Mapping[str, str] | None]:
    match error:
        case HTTPException():
            return error.status_code, error.detail, error.headers
        case RequestValidationError():
            causes = (
                f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:MAX_CAUSES]
            )
            return 422, "; ".join(causes), None
        case NotFoundError():
            return HTTPStatus.NOT_FOUND, str(error), None
        case ConflictError():
            return HTTPStatus.CONFLICT, str(error), None
        case HeartwardError():
            return 422, str(error), None
    if isinstance(error, SQL_OUTAGE + REDIS_OUTAGE):
        store = "the database" if isinstance(error, SQL_OUTAGE) else "Redis"
        return HTTPStatus.SERVICE_UNAVAILABLE, f"{store} is unavailable", {"Retry-After": "2"}
    return HTTPStatus.INTERNAL_SERVER_ERROR, "an unexpected error, which the server has logged", None


def _respond(request: Request, error: Exception) -> JSONResponse:
    respond = operation_outcome if request.scope["path"].startswith(FHIR_PREFIX) else error_response
    return respond(*_explain(error))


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
