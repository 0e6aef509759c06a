"""S3's settings and odd answers. tests/integrations has a real server, which checks signatures."""

import re
import urllib.parse

import pytest
from faulty_server import Fault
from remote_support import register, sealed, server, values
from support import raises

import infeed

__all__ = ["register", "sealed", "server"]


@pytest.fixture(autouse=True)
def endpoint(sealed, server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    server.put("b/k", b"data")


def signer(server):
    """The key, region and token with which an object is then read."""
    assert infeed.read_file("s3://b/k") == b"data"
    headers = server.requests[-1].headers
    found = re.search(r"Credential=(\w+)/\d+/([\w-]+)/s3/", headers.get("authorization", ""))
    return found and (*found.groups(), headers.get("x-amz-security-token"))


def keys_file(path, **profiles):
    path.write_text(
        "".join(
            f"[{name}]\r\n; c\r\naws_access_key_id={key}\r\naws_secret_access_key = s\r\n"
            for name, key in profiles.items()
        )
    )


def test_options_come_before_variables_and_those_before_files(
    server, tmp_path, monkeypatch, register
):
    assert signer(server) is None
    keys_file(tmp_path / "credentials", default="FILE", work="WORK")
    (tmp_path / "config").write_text("[profile work]\nregion = eu-west-1\naws_session_token=t=\n")
    assert signer(server) == ("FILE", "us-east-1", None)
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert signer(server) == ("WORK", "eu-west-1", "t=")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ENV")
    with raises("InvalidArgument", "both an access key's id and its secret"):
        signer(server)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "s")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "T")
    monkeypatch.setenv("AWS_REGION", "ap-south-1")
    assert signer(server) == ("ENV", "ap-south-1", "T")
    register("s3://b/", infeed.S3FileSystem(profile="default", region="auto"))
    assert signer(server) == ("FILE", "auto", None)
    register("s3://b/", infeed.S3FileSystem(anonymous=True))
    assert signer(server) is None


def test_a_profile_gives_the_endpoint(server, tmp_path, monkeypatch):
    # Were the profile missed, the request would go to AWS. This keeps it here.
    monkeypatch.setenv("https_proxy", server.url)
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    (tmp_path / "config").write_text(
        "[default]\nendpoint_url = http://127.0.0.1:1\nservices = mine\n"
        f"[services mine]\ns3 =\n  endpoint_url = {server.url}/\n"
    )
    assert signer(server) is None


def test_bad_settings_are_refused(tmp_path):
    (tmp_path / "config").write_text("[profile role]\nrole_arn = arn\n")
    with raises("Unimplemented", "gets its keys through role_arn"):
        infeed.S3FileSystem(profile="role")
    with raises("NotFound", "no AWS profile 'typo'"):
        infeed.S3FileSystem(profile="typo")
    with raises("InvalidArgument", "must begin with http"):
        infeed.S3FileSystem(endpoint="127.0.0.1:1")
    with raises("InvalidArgument", "not the name of a region"):
        infeed.S3FileSystem(region="a/b")
    with raises("InvalidArgument", "wildcard in the bucket"):
        infeed.read_lines("s3://b*/k")


def test_another_region_and_renewed_keys_are_picked_up(server, tmp_path):
    keys_file(tmp_path / "credentials", default="OLD")
    dataset = infeed.read_lines("s3://b/k")
    keys_file(tmp_path / "credentials", default="NEW")

    def decide(request):
        if "/eu-north-1/" not in request.headers["authorization"]:
            return Fault(301, headers={"x-amz-bucket-region": "eu-north-1"})
        if "=OLD/" in request.headers["authorization"]:
            return Fault(400, b"<Error><Code>ExpiredToken</Code></Error>")
        return None

    server.decide = decide
    assert values(dataset) == [b"data"]


def test_a_glob_reads_each_object_once_through_pages_and_faults(server):
    keys = [f"train_{i} &+ü" for i in range(8)]
    for key in keys:
        server.put(f"b/{key}", key.encode())

    def decide(request):
        if request.path != "b/":
            return None
        assert request.query["prefix"] == "train_"
        first = int(request.query.get("continuation-token", "0/=")[0])
        page = "".join(
            f"<Contents><Key>{urllib.parse.quote_plus(key)}</Key><Size>{len(key.encode())}</Size>"
            f"<ETag>&quot;{server.files['b/' + key][1][1:-1]}&#34;</ETag></Contents>"
            for key in keys[first : first + 3]
        )
        page += f"<IsTruncated>{str(first < 6).lower()}</IsTruncated>"
        page += f"<NextContinuationToken>{first + 3}/=</NextContinuationToken>"
        xml = f"<ListBucketResult><EncodingType>url</EncodingType>{page}</ListBucketResult>"
        return Fault(200, xml.encode(), after=200 if len(server.requests) == 3 else None)

    server.decide = decide
    assert values(infeed.read_lines("s3://b/train_*")) == [key.encode() for key in keys]


@pytest.mark.parametrize(
    "page", [b"<html>Sign in</html>", b"<IsTruncated>true</IsTruncated></ListBucketResult>"]
)
def test_an_incomplete_listing_is_an_error(server, page):
    server.decide = lambda request: Fault(200, page) if request.path == "b/" else None
    with raises("FailedPrecondition", "listing of 's3://b/k'"):
        infeed.read_lines("s3://b/k*")


def test_shards_are_found_where_listing_is_forbidden(server):
    server.put("b/d-00000-of-00001", b"x")
    server.decide = lambda request: None if request.path in server.files else Fault(403)
    assert values(infeed.read_lines("s3://b/d@1")) == [b"x"]
    with raises("PermissionDenied", "request was anonymous"):
        infeed.read_lines("s3://b/d*")


@pytest.mark.parametrize("endpoint", ["http://", "https:///", "http://:9000"])
def test_an_s3_endpoint_needs_a_host(endpoint):
    """As when a variable in it was not set. The bucket's name would stand in for the host."""
    with raises("InvalidArgument", "and a host"):
        infeed.S3FileSystem(endpoint=endpoint, anonymous=True)
