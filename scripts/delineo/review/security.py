"""Keeps other web pages and other users of the machine out of the review server."""

import secrets

from flask import Flask, Response, abort, request

LOOPBACK_ADDRESS = "127.0.0.1"
MAX_REQUEST_BYTES = 64 * 2**20

_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_PUBLIC_ENDPOINTS = ("get_page", "static")
"""The page's own code, which contains no data of the run."""


def protect_app(app: Flask, token: str) -> None:
    """Require a loopback Host and no foreign Origin of every request, and `token` of every request for data.

    The token is a header and not a cookie, because browsers send a cookie to every port of a host.
    """
    app.config.update(TRUSTED_HOSTS=[LOOPBACK_ADDRESS, "localhost"], MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES)

    @app.before_request
    def authorise_request() -> None:
        expected_origin = f"http://{request.host}"
        if request.origin not in (None, expected_origin):
            abort(403, f"Origin must be {expected_origin}; got {request.origin}.")
        authorisation = request.headers.get("Authorization", "").encode()
        is_authorised = secrets.compare_digest(authorisation, f"Bearer {token}".encode())
        if not (is_authorised or request.endpoint in _PUBLIC_ENDPOINTS):
            abort(403, "The token is missing or outdated. Paste the address that delineo review printed into this tab.")

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(_RESPONSE_HEADERS)
        return response
