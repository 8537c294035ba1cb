"""Serves the console's files. They hold no data, and the browser is told to load nothing from elsewhere."""

import base64
import hashlib
import re
from pathlib import Path

from fastapi import FastAPI, Request
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

FOLDER = Path(__file__).parent / "static"


def _headers() -> dict[str, str]:
    # An import map can only be inline, so the policy names it by its hash.
    (import_map,) = re.findall(
        rb'<script type="importmap">(.*?)</script>', (FOLDER / "index.html").read_bytes(), re.S
    )
    digest = base64.b64encode(hashlib.sha256(import_map).digest()).decode()
    return {
        "Content-Security-Policy": (
            f"default-src 'self'; script-src 'self' 'sha256-{digest}'; img-src 'self' blob:; "
            "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        ),
        "X-Content-Type-Options": "nosniff",
        # Checked on every load, so that an upgrade never mixes old and new files.
        "Cache-Control": "no-cache",
    }


class _Files(StaticFiles):
    headers = _headers()

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(self.headers)
        return response


def serve_console(app: FastAPI) -> None:
    """Put the console at `/`, and its files under `/console`."""
    files = _Files(directory=FOLDER)
    app.mount("/console", files)

    @app.get("/", include_in_schema=False)
    async def index(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)
