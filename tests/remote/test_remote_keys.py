"""S3 keys from a function. tests/integrations has those from botocore."""

import concurrent.futures
import datetime
import subprocess
import sys
import threading
import time

import pytest
from cli_support import COMMAND
from expiring_keys import Issuer, read_through_three_expiries
from faulty_server import Fault
from remote_support import register, sealed, server
from support import raises

import infeed

__all__ = ["register", "sealed", "server"]


@pytest.fixture(autouse=True)
def endpoint(sealed, server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    server.put("b/k", b"data")


def use(register, keys):
    register("s3://", infeed.S3FileSystem(keys=keys))


def read():
    assert infeed.read_file("s3://b/k") == b"data"


def test_a_run_outlives_three_expiries_of_its_keys(server, register):
    issuer = Issuer(server, 0.5)
    use(register, lambda: infeed.S3Keys(*issuer.issue()))
    loader = infeed.Loader(infeed.read_lines("s3://b/k").repeat())
    read_through_three_expiries(issuer, loader, b"data")
    assert len(set(issuer.used)) >= 4


def past_half_their_life(server, register, later):
    """Reads with keys that last 2 s, and waits for half of that. `later` gives the next keys."""
    issuer = Issuer(server, 3600)  # So that no refusal can be the cause of a renewal.
    expires = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=2)
    first = [infeed.S3Keys(*issuer.issue()[:3], expires)]
    system = infeed.S3FileSystem(keys=lambda: first.pop() if first else later(issuer))
    register("s3://", system)
    assert system.stat("s3://b/k").size == 4
    time.sleep(1.05)
    return issuer, expires.timestamp()


def test_keys_are_renewed_before_they_expire(server, register):
    issuer, _ = past_half_their_life(server, register, lambda i: infeed.S3Keys(*i.issue()))
    read()
    assert issuer.used == ["KEY0", "KEY1", "KEY1"]


def test_a_renewal_that_fails_matters_only_once_the_keys_have_expired(server, register):
    _, expires = past_half_their_life(server, register, lambda _: 1 / 0)

    def read_for_ever():
        while True:
            read()
            time.sleep(0.05)

    with pytest.raises(ZeroDivisionError):
        read_for_ever()
    assert time.time() >= expires


def test_keys_with_no_expiry_are_renewed_after_a_refusal(server, register):
    issuer = Issuer(server, 3600)
    use(register, lambda: infeed.S3Keys(*issuer.issue()[:3]))
    read()
    read()
    assert list(issuer.expiries) == ["KEY0"]
    issuer.expiries["KEY0"] = 0
    read()
    assert (issuer.refused, issuer.used[-1]) == (1, "KEY1")


def test_a_forbidden_object_does_not_cost_good_keys_while_their_source_is_down(server, register):
    issuer = Issuer(server, 3600)
    first = [infeed.S3Keys(*issuer.issue())]
    use(register, first.pop)
    read()
    check = server.decide
    server.decide = lambda request: Fault(403) if "forbidden" in request.path else check(request)
    with raises("PermissionDenied"):
        infeed.read_file("s3://b/forbidden")
    read()


def test_parallel_requests_share_one_call(server):
    issuer = Issuer(server, 3600)
    started = threading.Barrier(16)

    def keys():
        time.sleep(0.05)
        return infeed.S3Keys(*issuer.issue())

    system = infeed.S3FileSystem(keys=keys)

    def size(_):
        started.wait(60)
        return system.stat("s3://b/k").size

    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        assert list(pool.map(size, range(16))) == [4] * 16
    assert list(issuer.expiries) == ["KEY0"]


def test_bad_sources_of_keys_are_refused_without_showing_keys(server, register):
    with pytest.raises(TypeError, match="a function or a boto3 session"):
        infeed.S3FileSystem(keys="KEY")
    with raises("InvalidArgument", "only one of"):
        infeed.S3FileSystem(keys=dict, anonymous=True)
    naive = datetime.datetime.fromisoformat("2030-01-01")
    for keys, error, message in [
        (lambda: ("ID", "SECRET"), TypeError, "must be an infeed.S3Keys"),
        (lambda: infeed.S3Keys("ID", "SECRET", None, naive), TypeError, "time zone"),
        (lambda: infeed.S3Keys("ID", "SECRET", "a\nb: c"), infeed.Error, "line breaks"),
        (lambda: infeed.S3Keys("", ""), infeed.Error, "empty access_key_id"),
        (lambda: 1 / 0, ZeroDivisionError, "division"),
    ]:
        use(register, keys)
        with pytest.raises(error, match=message) as caught:
            read()
        assert "SECRET" not in str(caught.value)
    assert not server.requests
    assert "SECRET" not in repr(infeed.S3Keys("ID", "SECRET", "SECRET"))


def test_a_role_needs_botocore_and_a_public_bucket_does_not(server, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    monkeypatch.setitem(sys.modules, "botocore.exceptions", None)
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    read()
    assert "authorization" not in server.requests[-1].headers
    (tmp_path / "config").write_text("[default]\nrole_arn = arn\n")
    with raises("FailedPrecondition", r"pip install 'infeed\[aws\]'"):
        read()


def test_a_cpp_program_refuses_a_role(server, tmp_path):
    (tmp_path / "config").write_text("[default]\nrole_arn = arn\n")
    command = [COMMAND, "inspect", "s3://b/k"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode != 0
    assert "gets its keys through role_arn" in " ".join(done.stderr.split())
    assert not server.requests
