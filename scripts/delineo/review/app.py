"""The HTTP routes of the review page. A frame is addressed by its stem, which is a database key and never a path."""

import mimetypes
from http import HTTPStatus
from typing import Any

import msgspec
from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from delineo.core.errors import DelineoError
from delineo.review.messages import AnnotationMessage, DecisionRequest, SnakeRequest, SwitchRequest
from delineo.review.security import protect_app
from delineo.review.session import ReviewSession
from delineo.runs.directory import RevisionConflictError

# The Windows registry may map .js to text/plain, which browsers refuse for modules.
mimetypes.add_type("text/javascript", ".js")

_ERROR_STATUSES: dict[type[Exception], HTTPStatus] = {
    RevisionConflictError: HTTPStatus.CONFLICT,
    DelineoError: HTTPStatus.BAD_REQUEST,
    msgspec.DecodeError: HTTPStatus.BAD_REQUEST,
    OSError: HTTPStatus.INTERNAL_SERVER_ERROR,
}


def create_app(session: ReviewSession, token: str) -> Flask:
    """Create the application. Every route under /api requires `token`."""
    app = Flask(__name__)
    protect_app(app, token)

    def get_stem() -> str:
        if not session.has_frame(stem := request.args["stem"]):
            abort(HTTPStatus.NOT_FOUND, f"The run has no frame with the stem {stem!r}.")
        return stem

    @app.get("/")
    def get_page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/run")
    def get_run() -> Response:
        return _create_json_response(session.describe_run())

    @app.get("/api/frames")
    def list_frames() -> Response:
        return _create_json_response(session.list_frames())

    @app.get("/api/frame")
    def get_frame() -> Response:
        return _create_json_response(session.load_frame_state(get_stem()))

    @app.get("/api/image")
    def get_image() -> Response:
        data, media_type = session.encode_image(get_stem())
        return Response(data, mimetype=media_type)

    @app.post("/api/measurements")
    def measure_annotation() -> Response:
        return _create_json_response(session.measure_annotation(get_stem(), _decode_body(AnnotationMessage)))

    @app.post("/api/decision")
    def save_decision() -> Response:
        return _create_json_response(session.save_decision(get_stem(), _decode_body(DecisionRequest)))

    @app.post("/api/snake")
    def trace_contour() -> Response:
        return _create_json_response(session.trace_contour(get_stem(), _decode_body(SnakeRequest)))

    @app.post("/api/switch")
    def switch_segment() -> Response:
        return _create_json_response(session.switch_segment(get_stem(), _decode_body(SwitchRequest)))

    @app.errorhandler(HTTPException)
    def report_http_error(error: HTTPException) -> Response:
        return _create_json_response({"error": error.description}, error.code)

    for error_type, status in _ERROR_STATUSES.items():
        app.register_error_handler(
            error_type, lambda error, status=status: _create_json_response({"error": str(error)}, status)
        )
    return app


def _decode_body[T](message_type: type[T]) -> T:
    return msgspec.json.decode(request.get_data(), type=message_type)


def _create_json_response(value: Any, status: int | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, mimetype="application/json")
