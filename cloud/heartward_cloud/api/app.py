"""The web application."""

from importlib.metadata import version

from fastapi import APIRouter, FastAPI

from heartward_cloud.api.auditing import Auditing
from heartward_cloud.api.body_limit import BodyLimit
from heartward_cloud.api.errors import ErrorBody, handle_errors
from heartward_cloud.api.routes import (
    alerts,
    assignments,
    audit,
    bedside,
    events,
    exchange,
    health,
    notifications,
    patients,
    senders,
    sessions,
    signals,
    users,
)
from heartward_cloud.console import tiles
from heartward_cloud.console.site import serve_console
from heartward_cloud.diagnosis import routes as diagnosis
from heartward_cloud.exchange.fhir import routes as fhir
from heartward_cloud.models import routes as models
from heartward_cloud.services import Services
from heartward_cloud.telemetry.requests import Timing

PREFIX = "/api/v1"


def create_app(services: Services) -> FastAPI:
    """Build the application on a process's services."""
    app = FastAPI(
        title="Heartward",
        version=version("heartward"),
        summary="Ward heart monitoring. Times are ISO 8601 in UTC.",
        openapi_url=f"{PREFIX}/openapi.json",
        # Both would load scripts from other hosts into a page that handles tokens.
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"model": ErrorBody}, "5XX": {"model": ErrorBody}},
    )
    app.state.services = services
    app.state.listeners = set()
    handle_errors(app)
    app.add_middleware(Auditing, services=services)
    app.add_middleware(BodyLimit, larger=diagnosis.UPLOAD_LIMITS_BYTES | models.UPLOAD_LIMITS_BYTES)
    app.add_middleware(Timing)
    api = APIRouter(prefix=PREFIX)
    for module in (
        sessions,
        users,
        audit,
        alerts,
        events,
        patients,
        bedside,
        assignments,
        signals,
        tiles,
        diagnosis,
        senders,
        notifications,
        exchange,
        models,
        health,
    ):
        api.include_router(module.router)
    app.include_router(api)
    app.include_router(fhir.router)
    serve_console(app)
    return app
