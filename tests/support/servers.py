"""Real HTTP and SMTP servers on loopback."""

import email
import email.policy
import json
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import trustme
import uvicorn
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from orchestration.api.app import create_app
from tests.support.helpers import eventually, free_port

TOKEN = "a-token-for-the-tests"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}
KEEP_OPEN = object()  # like None as an answer, but the connection stays open


def tls(trust_with=None):
    """A server context for 127.0.0.1. Clients trust it only if a monkeypatch is given."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    if trust_with:
        authority.cert_pem.write_to_path("authority.pem")
        trust_with.setenv("SSL_CERT_FILE", str(Path("authority.pem").resolve()))
    return context


class Certificates:
    """Writes an authority, and a server's and a client's certificate, to the working directory."""

    def __init__(self):
        self.authority = trustme.CA()
        self.authority.cert_pem.write_to_path("ca.pem")
        for name, host in {"server": "127.0.0.1", "client": "upkeep.example.com"}.items():
            issued = self.authority.issue_cert(host)
            issued.cert_chain_pems[0].write_to_path(f"{name}.pem")
            issued.private_key_pem.write_to_path(f"{name}.key")
        self.client = {
            "ca": "ca.pem",
            "client_certificate": "client.pem",
            "client_key": "client.key",
        }

    def demanding_server(self):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="ca.pem")
        context.load_cert_chain("server.pem", "server.key")
        context.verify_mode = ssl.CERT_REQUIRED
        return context


@contextmanager
def listening(port, *command):
    """Runs a program until it is no longer needed. It can then clean up after its workers."""

    def answers():
        assert process.poll() is None, f"{command[0]} has ended"
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(command) as process:
        try:
            eventually(answers)
            yield process
        finally:
            process.terminate()


def running_nginx(nginx, port, server):
    """`server` is what stands inside the block of that name."""
    folders = "".join(
        f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    Path("nginx.conf").write_text(
        "daemon off; pid nginx.pid; error_log nginx.log; events {}"
        f"http {{ access_log off; {folders} server {{ {server} }} }}"
    )
    return listening(port, nginx, "-p", Path.cwd(), "-c", "nginx.conf", "-e", "nginx.log")


@dataclass
class Request:
    method: str
    path: str
    headers: object
    body: bytes
    socket: socket.socket
    at: float = field(default_factory=time.monotonic)

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def id(self):
        return self.headers["webhook-id"]


class WebServer(ThreadingHTTPServer):
    """`answer` gives a status, (status, body, headers), or None once it has used the socket."""

    request_queue_size = 512
    block_on_close = False

    def __init__(self, answer, context=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.answer = answer
        self.url = f"{'https' if context else 'http'}://127.0.0.1:{self.server_port}"
        self.requests = []
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def ids(self):
        return [request.id for request in self.requests]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def respond(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body, self.connection)
        with server.lock:
            server.requests.append(request)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        try:
            answer = server.answer(request) if callable(server.answer) else server.answer
        finally:
            with server.lock:
                server.in_flight -= 1
        if answer is None:
            self.close_connection = True
        elif answer is not KEEP_OPEN:
            self.write(*answer if isinstance(answer, tuple) else [answer])

    def write(self, status, body=b"", headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = respond  # noqa: N815

    def log_message(self, *_):
        pass


def raw(answer):
    return lambda request: request.socket.sendall(answer)


def endless(request):
    request.socket.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    while True:
        request.socket.sendall(b"x" * 65536)


def trickle(start):
    def answer(request):
        request.socket.sendall(start)
        while True:
            time.sleep(0.5)
            request.socket.sendall(b"x")

    return answer


class Mailbox:
    """`refuse` has answers by recipient, and `answer` is the one to a whole mail."""

    def __init__(self, refuse=None, password=None, answer="250 OK", **options):
        self.answer = answer
        self.mails = []
        self.refuse = refuse or {}
        self.port = free_port()
        if password:
            options["auth_required"] = True
            options["authenticator"] = lambda *given: AuthResult(
                success=given[-1].password.decode() == password, handled=False
            )
        self._controller = Controller(
            self, hostname="127.0.0.1", port=self.port, server_hostname="test", **options
        )
        self.settings = {"smtp_url": f"smtp://127.0.0.1:{self.port}", "mail_from": "u@example.com"}

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        envelope.rcpt_tos.append(address)
        return f"{self.refuse[address]} no {address}" if address in self.refuse else "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        answer = await self.answer(server) if callable(self.answer) else self.answer
        if not answer.startswith("250"):
            return answer
        mail = email.message_from_string(envelope.content.decode(), policy=email.policy.default)
        mail.sender = envelope.mail_from
        mail.recipients = envelope.rcpt_tos
        self.mails.append(mail)
        return "250 OK"


@contextmanager
def running_api(app, create=create_app):
    app.configure(api_token=TOKEN)
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(create(app.settings), log_config=None, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    eventually(lambda: server.started)
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()
