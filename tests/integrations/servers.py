"""Starts nginx and MinIO on loopback, and sends S3 requests that are signed here."""

import contextlib
import datetime
import hashlib
import hmac
import http.client
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest

KEY, SECRET = "testkey", "test/secret+value"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "infeed"


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"]]))
    if found is None:
        pytest.fail(f"{name} is missing. ./run test-integrations installs it.")
    return found


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in sockets]


@contextlib.contextmanager
def running(command, folder, port, path="/", **environment):
    """Runs a server, with no variables but these, from when `path` answers well."""
    with open(folder / "log", "wb") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
    try:
        deadline = time.monotonic() + 120
        while True:
            assert process.poll() is None, (folder / "log").read_text()
            assert time.monotonic() < deadline, (folder / "log").read_text()
            with (
                contextlib.suppress(OSError),
                contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection,
            ):
                connection.request("GET", path)
                if connection.getresponse().status < 500:
                    break
            time.sleep(0.05)
        yield
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def nginx(folder):
    """Serves folder/files. Gives the HTTP and HTTPS ports; folder/cert.pem is for 127.0.0.1."""
    plain, secure = free_ports(2)
    (folder / "files").mkdir()
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    command = f"{request} {names}".split()
    clean = {"PATH": os.environ["PATH"]}  # LD_LIBRARY_PATH may hold another OpenSSL.
    subprocess.run(command, cwd=folder, env=clean, check=True, capture_output=True)
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid pid; error_log stderr; events {{}}
        http {{
            {"".join(f"{kind}_temp_path tmp;" for kind in kinds)}
            log_format short '$connection $status'; access_log access.log short;
            server {{
                listen 127.0.0.1:{plain}; listen 127.0.0.1:{secure} ssl;
                ssl_certificate cert.pem; ssl_certificate_key key.pem;
                root files; gzip on; gzip_types *;
                location /whole/ {{ alias files/; max_ranges 0; }}
                location /down {{ return 302 http://127.0.0.1:{plain}/; }}
            }}
        }}""")
    command = [program("nginx", "/usr/sbin"), "-p", folder, "-e", "stderr", "-c", "nginx.conf"]
    with running(command, folder, plain):
        yield plain, secure


@contextlib.contextmanager
def minio(folder):
    """Gives an S3Client. Buckets are also hosts under localhost."""
    (port,) = free_ports(1)
    command = [program("minio", str(CACHE / "minio/bin")), "server", "--quiet"]
    with running(
        [*command, "--address", f"127.0.0.1:{port}", folder / "data"],
        folder,
        port,
        "/minio/health/cluster",
        HOME=str(folder),
        MINIO_ROOT_USER=KEY,
        MINIO_ROOT_PASSWORD=SECRET,
        MINIO_DOMAIN="localhost",
        # No console on another port, and no calls to its makers.
        MINIO_BROWSER="off",
        MINIO_UPDATE="off",
        MINIO_CALLHOME_ENABLE="off",
    ):
        yield S3Client(port)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class S3Client:
    def __init__(self, port):
        self.port = port
        self.host = f"127.0.0.1:{port}"

    def _sign(self, method, path, query, payload, service="s3", *, presigned=False):
        """The request's target and headers, by Signature Version 4."""
        now = datetime.datetime.now(datetime.UTC).strftime("%Y%m%dT%H%M%SZ")
        scope = f"{now[:8]}/us-east-1/{service}/aws4_request"
        headers = {"host": self.host}
        if presigned:
            query = {
                "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
                "X-Amz-Credential": f"{KEY}/{scope}",
                "X-Amz-Date": now,
                "X-Amz-Expires": 600,
                "X-Amz-SignedHeaders": "host",
            }
        else:
            headers |= {"x-amz-content-sha256": payload, "x-amz-date": now}
        lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
        request = [
            method,
            quote(path),
            urlencode(query, quote_via=quote),
            lines,
            ";".join(headers),
            payload,
        ]
        text = "\n".join(["AWS4-HMAC-SHA256", now, scope, sha256("\n".join(request).encode())])
        digest = f"AWS4{SECRET}".encode()
        for part in [*scope.split("/"), text]:
            digest = hmac.digest(digest, part.encode(), "sha256")
        if presigned:
            query["X-Amz-Signature"] = digest.hex()
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={KEY}/{scope}, "
            f"SignedHeaders={';'.join(headers)}, Signature={digest.hex()}"
        )
        return f"{quote(path)}?{urlencode(query, quote_via=quote)}", headers

    def send(self, method, path, body=b"", query=(), service="s3"):
        target, headers = self._sign(method, path, query, sha256(body), service)
        if service == "sts":
            headers["content-type"] = "application/x-www-form-urlencoded"
        with contextlib.closing(http.client.HTTPConnection(self.host)) as connection:
            connection.request(method, target, body, headers)
            response = connection.getresponse()
            text = response.read().decode()
        assert response.status < 300, text
        return text

    def presign(self, path):
        target, _ = self._sign("GET", path, (), "UNSIGNED-PAYLOAD", presigned=True)
        return f"http://{self.host}{target}"
