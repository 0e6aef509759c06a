"""Serves a folder on loopback with a delay before each answer and a rate for each connection.

Usage: slow_server.py FOLDER. It prints its port. /SECONDS/BYTES_PER_SECOND/NAME is the file NAME
under those limits, where 0 is none, and /sent is the number of bytes sent so far.
"""

import contextlib
import os
import re
import socket
import sys
import threading
import time
from pathlib import Path

SLICE = 512 << 10


class Server:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.sent = 0

    def serve(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connection, contextlib.suppress(ConnectionError):
            request = b""
            while more := connection.recv(4096):
                request += more
                if request.endswith(b"\r\n\r\n"):
                    self.answer(connection, request.decode())
                    request = b""

    def answer(self, connection: socket.socket, request: str) -> None:
        path = request.split()[1]
        if path == "/sent":
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 20\r\n\r\n%20d" % self.sent)
            return
        _, delay, rate, name = path.split("/")
        time.sleep(float(delay))
        if not (self.folder / name).is_file():
            connection.sendall(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
            return
        with open(self.folder / name, "rb", buffering=0) as file:
            begin, end = 0, os.fstat(file.fileno()).st_size
            head = "200 OK"
            if wanted := re.search(r"Range: bytes=(\d+)-(\d+)", request):
                head = f"206 Partial Content\r\nContent-Range: bytes {wanted[1]}-{wanted[2]}/{end}"
                begin, end = int(wanted[1]), int(wanted[2]) + 1
            head += f'\r\nETag: "1"\r\nContent-Length: {end - begin}\r\n\r\n'
            connection.sendall(b"HTTP/1.1 " + head.encode())
            start, at = time.monotonic(), begin
            while at < end:
                size = min(SLICE, end - at)
                if float(rate):  # A slice waits for its last byte's time, so there is no burst.
                    due = start + (at + size - begin) / float(rate)
                    time.sleep(max(due - time.monotonic(), 0))
                count = os.sendfile(connection.fileno(), file.fileno(), at, size)
                at += count
                self.sent += count


def main() -> None:
    server = Server(Path(sys.argv[1]))
    listener = socket.create_server(("127.0.0.1", 0), backlog=512)
    print(listener.getsockname()[1], flush=True)
    while True:
        threading.Thread(target=server.serve, args=[listener.accept()[0]], daemon=True).start()


if __name__ == "__main__":
    main()
