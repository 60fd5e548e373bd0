"""What every server here needs: a port, and no requests from other sites' pages."""

import socket

import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from faultwise.errors import InputError


class SameOrigin:
    """Refuses what another site's page makes a browser post. Other clients send neither header."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self.app
        if scope.get("method") == "POST" and self._is_foreign(Headers(scope=scope)):
            answer = JSONResponse(
                {"detail": "Another site's page may not send anything to this server."}, 403
            )
        await answer(scope, receive, send)

    @staticmethod
    def _is_foreign(headers: Headers) -> bool:
        if site := headers.get("sec-fetch-site"):  # sent only over HTTPS and to loopback
            return site not in ("same-origin", "none")
        return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def guard(app: FastAPI, hosts: list[str]) -> None:
    app.add_middleware(SameOrigin)
    # A web page in a local browser can reach loopback under a name of its own.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)


def listen(host: str, port: int, options: str) -> socket.socket:
    try:
        listener = socket.create_server((host, port))
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", "there is no such port")).partition(" (")[0]
        raise InputError(f"Cannot listen on {host}:{port}: {cause}. Try another {options}.") from None
    # Connections inherit this. Without it, each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(app: FastAPI, listener: socket.socket) -> None:
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
