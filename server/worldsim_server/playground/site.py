"""The page's files, and who may have them or open the socket."""

import re
from http import HTTPStatus
from pathlib import Path

from websockets.datastructures import Headers
from websockets.http11 import Request, Response

SOCKET_PATH = "/socket"

_FILES = {f"/{path.name}": path for path in (Path(__file__).parent / "page").iterdir()}
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# Another site's name can be made to resolve to loopback, but it still shows in Host.
# Any port will do, as an SSH tunnel may change it.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
    "Connection": "close",
}


def respond(request: Request) -> Response | None:
    """None lets the socket open."""
    hosts, path = request.headers.get_all("Host"), request.path.partition("?")[0]
    if len(hosts) != 1 or not _LOOPBACK.fullmatch(hosts[0]):
        return _response(HTTPStatus.FORBIDDEN, b"Open the playground at 127.0.0.1 or localhost.\n")
    if path == SOCKET_PATH:
        if request.headers.get_all("Origin") == [f"http://{hosts[0]}"]:
            return None
        return _response(HTTPStatus.FORBIDDEN, b"Only the playground's own page may connect.\n")
    if file := _FILES.get("/index.html" if path == "/" else path):
        return _response(HTTPStatus.OK, file.read_bytes(), _TYPES.get(file.suffix, "text/plain"))
    return _response(HTTPStatus.NOT_FOUND, b"There is no such page. The playground is at /.\n")


def _response(status: HTTPStatus, body: bytes, kind: str = "text/plain") -> Response:
    content = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
    return Response(status.value, status.phrase, Headers(_HEADERS | content), body)
