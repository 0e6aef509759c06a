"""An HTTP server on loopback that serves files from memory, as badly as it is told to."""

import dataclasses
import hashlib
import http.server
import re
import socket
import struct
import threading
import time
import urllib.parse


@dataclasses.dataclass
class Request:
    path: str
    query: dict
    headers: dict
    first: int | None  # Of its range.
    last: int | None
    port: int  # The client's, which tells connections apart.
    time: float
    target: str  # The path and query, as they were sent.
    sent: int = 0


@dataclasses.dataclass
class Fault:
    """What to do about one request. The default is to answer it well."""

    status: int | None = None
    body: bytes = b""
    headers: dict = dataclasses.field(default_factory=dict)
    together: int = 0  # Hold it until so many have been under way at once, however slow the host.
    delay: float = 0
    after: int | None = None  # The bytes to send before `then`.
    then: str = "reset"  # Or "close", or "stall".
    ranges: bool = True
    framing: str = "length"  # Or "chunked", or "close".
    etag: bool = True


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        path, _, query = self.path.partition("?")
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        request = Request(
            urllib.parse.unquote(path[1:]),
            dict(urllib.parse.parse_qsl(query)),
            {name.lower(): value for name, value in self.headers.items()},
            *(map(int, wanted.groups()) if wanted else (None, None)),
            self.client_address[1],
            time.monotonic(),
            self.path,
        )
        with server.lock:
            server.requests.append(request)
            server.active += 1
            server.most_active = max(server.most_active, server.active)
            fault = server.decide(request) or Fault()
            server.lock.notify_all()
            if not server.lock.wait_for(lambda: server.most_active >= fault.together, 20):
                fault = Fault(400)
        try:
            server.closing.wait(fault.delay)
            self.answer(request, fault)
        finally:
            with server.lock:
                server.active -= 1

    def content(self, request, fault):
        if fault.status or request.path not in self.server.files:
            return fault.status or 404, {}, fault.body
        data, etag = self.server.files[request.path]
        headers = {"ETag": etag} if fault.etag else {}
        if request.first is None or not fault.ranges:
            return 200, headers, data
        if request.first >= len(data):
            return 416, {"Content-Range": f"bytes */{len(data)}"}, b""
        last = min(request.last, len(data) - 1)
        headers["Content-Range"] = f"bytes {request.first}-{last}/{len(data)}"
        return 206, headers, memoryview(data)[request.first : last + 1]

    def answer(self, request, fault):
        status, headers, body = self.content(request, fault)
        self.send_response(status)
        headers |= {
            "length": {"Content-Length": len(body)},
            "chunked": {"Transfer-Encoding": "chunked"},
            "close": {"Connection": "close"},
        }[fault.framing]
        for name, value in (headers | fault.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        part = body[: fault.after]
        request.sent = len(part)
        if fault.framing != "chunked":
            self.wfile.write(part)
        elif part:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
        if len(part) == len(body):
            self.wfile.write(b"0\r\n\r\n" if fault.framing == "chunked" else b"")
            return
        self.close_connection = True
        if fault.then == "stall":
            self.server.closing.wait()
        elif fault.then == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()


class FaultyServer(http.server.ThreadingHTTPServer):
    """`decide` gets each Request, one at a time, and returns a Fault or None."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.decide = lambda request: None
        self.requests = []
        self.active = self.most_active = 0
        self.lock = threading.Condition()
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # Clients hang up.

    def put(self, name, data):
        self.files[name] = (data, f'"{hashlib.sha1(data).hexdigest()}"')
        return f"{self.url}/{name}"

    def take_bytes_sent(self):
        with self.lock:
            requests, self.requests = self.requests, []
        return sum(request.sent for request in requests)
