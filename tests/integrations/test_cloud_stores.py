"""botocore's roles and fsspec's file systems, with dummy keys and servers on loopback."""

import http.server
import json
import os
import subprocess
import sys
import textwrap
import threading
import urllib.parse

import boto3
import botocore.credentials
import botocore.session
import botocore.utils
import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from expiring_keys import Issuer, read_through_three_expiries
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.registry import known_implementations
from remote_support import register, sealed, server, values
from support import raises

import infeed

__all__ = ["register", "sealed", "server"]

ROLE = "arn:aws:iam::123456789012:role/dummy"


@pytest.fixture(autouse=True)
def endpoint(sealed, server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    server.put("b/k", b"data")

    def fail(*_, **__):
        pytest.fail("A metadata server was about to be asked.")

    monkeypatch.setattr(
        botocore.utils.InstanceMetadataFetcher, "retrieve_iam_role_credentials", fail
    )
    monkeypatch.setattr(botocore.utils.IMDSRegionProvider, "provide", fail)
    monkeypatch.setattr(botocore.utils.ContainerMetadataFetcher, "retrieve_full_uri", fail)


@pytest.fixture
def issuer(server):
    return Issuer(server, 3600)


@pytest.fixture
def sts(issuer, monkeypatch):
    """Serves STS and SSO's portal, and lists what it was asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def reply(self, body):
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"])).decode()
            asked.append(action := dict(urllib.parse.parse_qsl(form))["Action"])
            key, secret, token, expires = issuer.issue()
            self.reply(
                f"<{action}Response><{action}Result><Credentials><AccessKeyId>{key}</AccessKeyId>"
                f"<SecretAccessKey>{secret}</SecretAccessKey><SessionToken>{token}</SessionToken>"
                f"<Expiration>{expires.isoformat()}</Expiration>"
                f"</Credentials></{action}Result></{action}Response>"
            )

        def do_GET(self):
            asked.append("GetRoleCredentials")
            key, secret, token, expires = issuer.issue()
            keys = {"accessKeyId": key, "secretAccessKey": secret, "sessionToken": token}
            keys["expiration"] = int(expires.timestamp() * 1000)
            self.reply(json.dumps({"roleCredentials": keys}))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as service:
        threading.Thread(target=service.serve_forever, args=[0.01], daemon=True).start()
        for name in "STS", "SSO":
            monkeypatch.setenv(
                f"AWS_ENDPOINT_URL_{name}", f"http://127.0.0.1:{service.server_port}"
            )
        yield asked
        service.shutdown()


def read():
    assert infeed.read_file("s3://b/k") == b"data"


def outlive_three_expiries(issuer):
    loader = infeed.Loader(infeed.read_lines("s3://b/k").repeat())
    read_through_three_expiries(issuer, loader, b"data")


def test_a_boto3_session_outlives_three_expiries(issuer, register):
    def refresh():
        key, secret, token, expires = issuer.issue()
        keys = {"access_key": key, "secret_key": secret, "token": token}
        return keys | {"expiry_time": expires.isoformat()}

    class Stub(botocore.credentials.CredentialProvider):
        def load(self):
            return botocore.credentials.DeferredRefreshableCredentials(refresh, "stub")

    issuer.seconds = 1
    core = botocore.session.Session()
    core.register_component(
        "credential_provider", botocore.credentials.CredentialResolver([Stub()])
    )
    register("s3://", infeed.S3FileSystem(keys=boto3.Session(botocore_session=core)))
    outlive_three_expiries(issuer)


def test_a_profiles_role_is_assumed_once_and_again_when_it_expires(issuer, sts, tmp_path):
    (tmp_path / "config").write_text(
        f"[default]\nrole_arn = {ROLE}\nsource_profile = base\ndefaults_mode = auto\n"
        "[profile base]\naws_access_key_id = BASE\naws_secret_access_key = dummy\n"
    )
    read()
    read()
    assert (sts, set(issuer.used)) == (["AssumeRole"], {"KEY0"})
    issuer.seconds = 1
    os.utime(tmp_path / "config", (0, 0))  # Changed settings make a new session.
    issuer.expiries.clear()
    outlive_three_expiries(issuer)


def test_the_environments_role_is_assumed(issuer, sts, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("dummy-identity")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("AWS_ROLE_ARN", ROLE)
    read()
    assert (sts, set(issuer.used)) == (["AssumeRoleWithWebIdentity"], {"KEY0"})


def test_a_profiles_sso_is_used(issuer, sts, tmp_path, monkeypatch):
    login = {"accessToken": "dummy", "expiresAt": "2099-01-01T00:00:00Z"}
    monkeypatch.setattr(botocore.utils.SSOTokenLoader, "__call__", lambda *_, **__: login)
    (tmp_path / "config").write_text(
        "[default]\nsso_start_url = http://127.0.0.1:1/start\nsso_region = us-east-1\n"
        "sso_account_id = 123456789012\nsso_role_name = dummy\n"
    )
    read()
    assert (sts, set(issuer.used)) == (["GetRoleCredentials"], {"KEY0"})


def test_a_profiles_process_is_run(issuer, tmp_path):
    key, secret, token, _ = issuer.issue()
    keys = {"Version": 1, "AccessKeyId": key, "SecretAccessKey": secret, "SessionToken": token}
    (tmp_path / "config").write_text(f"[default]\ncredential_process = cat {tmp_path}/keys\n")
    with raises("PermissionDenied", "cannot get the keys of the AWS profile 'default'.*keys"):
        read()
    (tmp_path / "keys").write_text(json.dumps(keys))
    read()


@pytest.mark.parametrize("source", ["Ec2InstanceMetadata", "EcsContainer"])
def test_a_metadata_server_is_not_asked_by_default(issuer, tmp_path, monkeypatch, source):
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1:1/keys")
    with raises("PermissionDenied", "was anonymous.*boto3 session"):
        read()
    (tmp_path / "config").write_text(
        f"[default]\nrole_arn = {ROLE}\nsource_profile = base\n"
        f"[profile base]\nrole_arn = {ROLE}\ncredential_source = {source}\n"
    )
    with raises("FailedPrecondition", "only through a session that you give"):
        read()


def test_nor_is_it_for_a_profile_that_only_botocore_would_choose(issuer, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1:1/keys")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("AWS_PROFILE", "plain")
    monkeypatch.setenv("AWS_DEFAULT_PROFILE", "role")
    (tmp_path / "config").write_text(
        "[profile plain]\nregion = us-east-1\n"
        f"[profile role]\nrole_arn = {ROLE}\ncredential_source = EcsContainer\n"
    )
    with raises("FailedPrecondition", "only through a session that you give"):
        read()


@pytest.fixture
def memory(monkeypatch):
    monkeypatch.setattr(MemoryFileSystem, "store", {})
    monkeypatch.setattr(MemoryFileSystem, "pseudo_dirs", [""])
    system = fsspec.filesystem("memory")
    system.pipe({"/d/a.txt": b"1\n2\n", "/d/b.txt": b"3\n", "/d/e/f.txt": b"4\n", "/g.txt": b"5"})
    return system


def lines(spec):
    return b"".join(values(infeed.read_lines(spec)))


def test_a_scheme_that_fsspec_knows_needs_no_set_up(memory):
    assert lines("memory://d/*.txt") == lines("memory:///d/*.txt") == b"123"
    assert lines("memory://**/*.txt") == b"12345"
    assert lines("memory://d/{a,e/f}.txt") == b"124"
    paths = infeed.from_arrays({"path": ["e/f.txt"]})
    assert [row["path"] for row in paths.read_file("path", root="memory://d")] == [b"4\n"]
    with memory.open("/t/year=2024/0.parquet", "wb") as file:
        pq.write_table(pa.table({"n": [7]}), file)
    assert [(row["n"], row["year"]) for row in infeed.read_parquet("memory://t/")] == [(7, 2024)]
    for spec, message in ("memory://d/x.txt", "no file"), ("memory://x/*", "No file matches"):
        with raises("NotFound", message):
            lines(spec)


def test_local_files_and_links_through_fsspec(tmp_path):
    (tmp_path / "a.txt").write_text("one\n")
    (tmp_path / "b::c.txt").symlink_to(tmp_path / "a.txt")
    assert lines(f"file://{tmp_path}/*.txt") == lines(f"file://{tmp_path}/**/*.txt") == b"oneone"


def test_any_fsspec_file_system_can_be_registered(memory, register):
    register("mine://", DirFileSystem("/d", memory))
    assert lines("mine://*.txt") == b"123"
    assert lines("mine://e/*.txt") == lines("mine://**/f.txt") == b"4"
    register("memory://d/", memory)
    assert lines("memory://d/e/*") == b"4"


def test_an_asynchronous_file_system_serves_a_forked_child():
    code = """
        import os, fsspec, infeed
        from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
        memory = fsspec.filesystem("memory")
        memory.pipe("/a", b"data")
        infeed.register_file_system("mine://", AsyncFileSystemWrapper(memory, asynchronous=False))
        before = infeed.read_file("mine://a")
        if os.fork() == 0:
            os._exit(infeed.read_file("mine://a") != before)
        print(os.wait()[1])
    """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    assert subprocess.check_output(command, text=True, timeout=120).strip() == "0"


def test_a_file_that_changes_is_an_error(memory):
    dataset = infeed.read_lines("memory://d/a*")
    memory.pipe("/d/a.txt", b"7\n8\n")
    with raises("FailedPrecondition", "changed after it was first seen"):
        values(dataset)


def test_a_scheme_that_fsspec_cannot_read_says_why(monkeypatch):
    with raises("Unimplemented", "registered for typo://, and fsspec knows none"):
        lines("typo://a/*")
    with raises("Unimplemented", "registered for typo://"):
        infeed.from_arrays({"path": ["a"]}).read_file("path", root="typo://a")
    needy = {"class": "absent_package.Files", "err": "Install absent_package"}
    monkeypatch.setitem(known_implementations, "needy", needy)
    with raises("Unimplemented", "Install absent_package"):
        lines("needy://a/b")
