"""A mail server and a webhook on loopback that keep what they are sent."""

import json
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from email import message_from_bytes, policy
from email.message import EmailMessage, Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any

from aiosmtpd.controller import Controller

LOOPBACK = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


@dataclass
class Inbox:
    port: int = field(default_factory=free_port)
    messages: list[EmailMessage] = field(default_factory=list)

    @property
    def uri(self) -> str:
        """The value for `AIRFLOW_CONN_<ID>`."""
        return f"smtp://{LOOPBACK}:{self.port}?from_email=calfair%40example.com"

    async def handle_DATA(self, server: Any, session: Any, envelope: Any) -> str:
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


@contextmanager
def inbox(box: Inbox | None = None, **smtp_options: Any) -> Iterator[Inbox]:
    box = box or Inbox()
    server = Controller(
        box, LOOPBACK, box.port, ready_timeout=60, server_hostname="localhost", **smtp_options
    )
    server.start()
    try:
        yield box
    finally:
        server.stop()


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: Message
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Reply:
    status: int = 200
    body: str = "ok"
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Webhook:
    answer: Callable[[Request], Reply]
    url: str = ""
    requests: list[Request] = field(default_factory=list)
    """Those answered with a success."""


@contextmanager
def webhook(answer: Callable[[Request], Reply] = lambda request: Reply()) -> Iterator[Webhook]:
    hook = Webhook(answer)
    with ThreadingHTTPServer((LOOPBACK, 0), _handler(hook)) as server:
        hook.url = f"http://{LOOPBACK}:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hook
        finally:
            server.shutdown()


def _handler(hook: Webhook) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = Request(self.command, self.path, self.headers, body)
            reply = hook.answer(request)
            if reply.status < 300:
                hook.requests.append(request)
            self.send_response(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body.encode())

        do_GET = do_POST

        def log_message(self, *args: Any) -> None:
            """Stay quiet: the default writes a line to standard error for each request."""

    return Handler
