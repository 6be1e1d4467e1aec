"""MONAI Label's web server, with readable errors and the access restrictions that its settings lack."""

import json
from collections.abc import Awaitable, Callable

import msgspec
from fastapi import Request, Response
from fastapi.responses import JSONResponse
from monailabel.app import app
from monailabel.config import settings
from monailabel.interfaces.exception import MONAILabelException

from delineo.core.errors import DelineoError

ALLOWED_HOSTS = ("127.0.0.1", "localhost")
# Of the other routes, the proxy and the viewer need a remote archive, and the pages load scripts from other sites.
ALLOWED_ROUTES = ("info", "infer", "train", "activelearning", "datastore", "session", "openapi.json")
DOWNLOAD_ROUTES = ("/datastore/image", "/datastore/dataset")


def _create_error_response(status: int, message: str) -> Response:
    return JSONResponse({"detail": message}, status)


def _check_access(request: Request) -> Response | None:
    path = request.scope["path"].rstrip("/")
    # MONAI Label allows every origin, and fails to start if its setting names any. A page could also reach the server
    # under a host name of its own.
    if "origin" in request.headers or request.url.hostname not in ALLOWED_HOSTS:
        return _create_error_response(403, "This server answers programs on its own machine, and no web pages.")
    if path[1:].partition("/")[0] not in ALLOWED_ROUTES:
        return _create_error_response(
            404, "This server has no such page. /info/ lists its models, and /openapi.json its requests."
        )
    if request.method == "GET" and path in DOWNLOAD_ROUTES and not settings.MONAI_LABEL_APP_CONF["downloads"]:
        return _create_error_response(
            403, "An image's header may name the patient: open it by its path, or start with --downloads."
        )
    return None


@app.middleware("http")
async def handle_request(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    try:
        return _check_access(request) or await call_next(request)
    except DelineoError as error:
        return _create_error_response(400, str(error))
    except MONAILabelException as error:
        return _create_error_response(400, error.msg)
    except (json.JSONDecodeError, msgspec.ValidationError) as error:
        return _create_error_response(400, f"The parameters are not valid: {error}.")
