"""The web server: one page, its WebSocket and the report, for this computer only."""

import asyncio
import contextlib
import json
import queue
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable
from importlib import resources
from pathlib import Path
from typing import Any

from bttadg_sk._utils.extras import require_extra

with require_extra("session"):
    from aiohttp import WSMsgType, web
    from mne_lsl import lsl

_HOST = "127.0.0.1"
_MAX_REQUEST_BYTES = 2**16
# A page with this many unsent messages has stopped reading, and is disconnected.
_MAX_UNSENT_MESSAGES = 500
_SHUTDOWN_TIMEOUT = 1.0

_COMMON_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_PAGE_POLICY = (
    "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; img-src data:; "
    "connect-src 'self'; frame-src 'self'; frame-ancestors 'none'; form-action 'none'; "
    "base-uri 'none'"
)
_REPORT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"
)


def _assemble_page(nonce: str) -> str:
    """Inline the style and the scripts, so that the page is a single request."""
    directory = resources.files(__package__) / "static"
    style, *scripts = (
        (directory / name).read_text("utf-8")
        for name in ("page.css", "connection.js", "signal.js", "stage.js", "page.js")
    )
    return (
        (directory / "page.html")
        .read_text("utf-8")
        .replace("<!-- style -->", f'<style nonce="{nonce}">{style}</style>')
        .replace(
            "<!-- script -->", f'<script nonce="{nonce}">{"".join(scripts)}</script>'
        )
    )


class PageServer:
    """Serves on a thread of its own. The page that connected last has the control.

    Attributes
    ----------
    url : str
        The page's address, with the token that every request needs.
    inbox : queue.Queue
        The page's messages, and one of type ``opened`` or ``closed`` for each connection.
    """

    def __init__(self, port: int, report_path: Path) -> None:
        try:
            self._socket = socket.create_server((_HOST, port))
        except OSError as error:
            raise OSError(
                f"Can't listen on port {port}: it is in use, or reserved. Choose another "
                "--port, or leave the option out."
            ) from error
        port = self._socket.getsockname()[1]
        self._token = secrets.token_urlsafe(24)
        self.url = f"http://{_HOST}:{port}/?token={self._token}"
        self.inbox: queue.Queue[dict[str, Any]] = queue.Queue()
        self._hosts = {f"{_HOST}:{port}", f"localhost:{port}"}
        self._report_path = report_path
        # None in the queue asks to close the connection.
        self._outbox: asyncio.Queue[str | None] | None = None
        self._loop = asyncio.new_event_loop()
        self._is_closing = asyncio.Event()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete,
            args=[self._serve_requests()],
            daemon=True,
        )
        self._thread.start()

    def send_message(self, message: dict[str, object]) -> None:
        """Send to the page, if there is one. Any thread may call this."""
        self._loop.call_soon_threadsafe(self._queue_text, json.dumps(message))

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._is_closing.set)
        self._thread.join()
        self._loop.close()

    async def _serve_requests(self) -> None:
        @web.middleware
        async def check_access(
            request: web.Request,
            handler: Callable[[web.Request], Awaitable[web.StreamResponse]],
        ) -> web.StreamResponse:
            self._check_request(request)
            return await handler(request)

        application = web.Application(middlewares=[check_access])
        application.router.add_get("/", self._serve_page)
        application.router.add_get("/report", self._serve_report)
        application.router.add_get("/socket", self._serve_socket)
        runner = web.AppRunner(
            application, access_log=None, shutdown_timeout=_SHUTDOWN_TIMEOUT
        )
        await runner.setup()
        await web.SockSite(runner, self._socket).start()
        await self._is_closing.wait()
        if self._outbox:
            self._outbox.put_nowait(None)
        await runner.cleanup()

    def _check_request(self, request: web.Request) -> None:
        # A website can point its own name at the loopback address, and keeps it as Host.
        host = request.headers.get("Host", "")
        if host not in self._hosts:
            raise web.HTTPForbidden(text="This server answers only to its own address.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="Requests from other origins are refused.")
        token = request.query.get("token", "").encode(errors="replace")
        if not secrets.compare_digest(token, self._token.encode()):
            raise web.HTTPForbidden(
                text="Open the whole address that bttadg session printed, with its token."
            )

    async def _serve_page(self, request: web.Request) -> web.Response:
        nonce = secrets.token_urlsafe(16)
        return _make_response(_assemble_page(nonce), _PAGE_POLICY.format(nonce))

    async def _serve_report(self, request: web.Request) -> web.Response:
        try:
            return _make_response(self._report_path.read_text("utf-8"), _REPORT_POLICY)
        except OSError:
            raise web.HTTPNotFound(text="There is no report yet.") from None

    async def _serve_socket(self, request: web.Request) -> web.WebSocketResponse:
        websocket = web.WebSocketResponse(compress=False, max_msg_size=_MAX_REQUEST_BYTES)
        await websocket.prepare(request)
        if self._outbox:
            self._outbox.put_nowait(json.dumps({"type": "replaced"}))
            self._outbox.put_nowait(None)
        self._outbox = outbox = asyncio.Queue[str | None]()
        sender = asyncio.create_task(_send_texts(websocket, outbox))
        self.inbox.put({"type": "opened"})
        try:
            async for frame in websocket:
                if frame.type == WSMsgType.TEXT and self._outbox is outbox:
                    self._handle_text(frame.data)
        finally:
            sender.cancel()
            if self._outbox is outbox:
                self._outbox = None
                self.inbox.put({"type": "closed"})
        return websocket

    def _handle_text(self, text: str) -> None:
        try:
            message = json.loads(text)
        except ValueError, RecursionError:
            return
        if isinstance(message, dict) and message.get("type") == "ping":
            # Answered here, because a delay would spoil the page's estimate of the clock.
            reply = {
                "type": "pong",
                "sent": message.get("sent"),
                "clock": lsl.local_clock(),
            }
            self._queue_text(json.dumps(reply))
        elif isinstance(message, dict):
            self.inbox.put(message)

    def _queue_text(self, text: str) -> None:
        if self._outbox and self._outbox.qsize() <= _MAX_UNSENT_MESSAGES:
            is_full = self._outbox.qsize() == _MAX_UNSENT_MESSAGES
            self._outbox.put_nowait(None if is_full else text)


async def _send_texts(
    websocket: web.WebSocketResponse, outbox: asyncio.Queue[str | None]
) -> None:
    with contextlib.suppress(ConnectionError):
        while (text := await outbox.get()) is not None:
            await websocket.send_str(text)
        await websocket.close()


def _make_response(html: str, policy: str) -> web.Response:
    headers = _COMMON_HEADERS | {"Content-Security-Policy": policy}
    return web.Response(text=html, content_type="text/html", headers=headers)
