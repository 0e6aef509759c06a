"""S3's settings and odd answers. tests/integrations has a real server, which checks signatures."""

import hashlib
import hmac
import re
import urllib.parse

import pytest
from faulty_server import Fault, FaultyServer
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


def test_profile_files_as_tools_and_people_write_them(server, tmp_path, monkeypatch):
    """Tokens and names are longer than inih's buffers, and indentation means two things."""
    name = "AdministratorAccess-123456789012-for-training-in-production-" + "x" * 200
    token = "IQoJ" + "b3+/ ;Z=" * 600
    monkeypatch.setenv("AWS_PROFILE", name + "1")
    (tmp_path / "credentials").write_text(
        f"\ufeff[{name}1]\n  AWS_ACCESS_KEY_ID: ONE\n  aws_secret_access_key = s\n"
        f"  aws_session_token = {token}\n\n# {'long ' * 100}\n"
        f"[{name}2]\naws_access_key_id = TWO\naws_secret_access_key = s\n"
    )
    (tmp_path / "config").write_text(
        "[profile other]\ncredential_process = fetch\n    --on --two --lines\n"
        f"[profile {name}1]  ; note\ns3 =\n\taddressing_style = path\n"
        "region = eu-west-1\nsts =\n  region = nested\n  addressing_style = wrong"
    )
    assert signer(server) == ("ONE", "eu-west-1", token)


def test_a_token_of_any_length_is_read_whole(server, tmp_path):
    for size in range(170, 190):
        keys_file(tmp_path / "credentials", default="ID")
        with open(tmp_path / "credentials", "a") as file:
            file.write(f"aws_session_token = {'t' * size} u\n")
        assert signer(server)[2] == "t" * size + " u"


@pytest.mark.parametrize(
    ("contents", "line"),
    [
        (b"[default]\naws_session_token = first-half\nSECRET-half\n", 3),
        (b"[default]\n\n[work\naws_secret_access_key = SECRET\n", 3),
        ("[default]\naws_secret_access_key = SECRET\n".encode("utf-16"), 1),
    ],
)
def test_a_line_that_is_not_ini_is_named_but_not_shown(tmp_path, contents, line):
    (tmp_path / "credentials").write_bytes(contents)
    with raises("InvalidArgument", f"Line {line} of '.*credentials' is not") as caught:
        infeed.S3FileSystem()
    assert "SECRET" not in str(caught.value)


def test_bad_settings_are_refused(tmp_path):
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


def is_signed(request, region="us-east-1"):
    """Checks the signature as S3 does, for the key ID with the secret s."""
    headers = request.headers
    found = re.search(r"SignedHeaders=(\S+), Signature=(\w+)$", headers.get("authorization", ""))
    if not found:
        return False
    names = found[1].split(";")
    if set(names) != {"host", *(name for name in headers if name.startswith("x-amz-"))}:
        return False
    quote = urllib.parse.quote
    canonical = [
        "GET",
        quote("/" + request.path),
        urllib.parse.urlencode(sorted(request.query.items()), quote_via=quote),
        "".join(f"{name}:{' '.join(headers[name].split())}\n" for name in sorted(names)),
        found[1],
        hashlib.sha256().hexdigest(),
    ]
    scope = [headers["x-amz-date"][:8], region, "s3", "aws4_request"]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = b"AWS4s"
    for part in [*scope, f"AWS4-HMAC-SHA256\n{headers['x-amz-date']}\n{'/'.join(scope)}\n{digest}"]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == found[2]


@pytest.fixture
def signing(endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ID")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "s")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "to+ken/=")


@pytest.mark.parametrize(
    "key", ["a+b=c d", "día/日本", "a//b/../c/./d", "%2B%2f", "~!$&'()*,;:@?#"]
)
def test_any_key_is_sent_as_it_is_signed(server, signing, key):
    server.put(f"b/{key}", b"odd")
    server.decide = lambda request: None if is_signed(request) else Fault(403)
    assert infeed.S3FileSystem().stat(f"s3://b/{key}").size == 3
    assert server.requests[0].target == urllib.parse.quote(f"/b/{key}")


def test_the_users_amz_headers_are_signed(server, signing, register):
    headers = {"X-Amz-Request-Payer": " requester  too", "x-amz-empty": "", "X-Other": "1"}
    register("s3://b/", infeed.S3FileSystem(headers=headers))
    server.decide = lambda request: None if is_signed(request) else Fault(403)
    assert infeed.read_file("s3://b/k") == b"data"
    assert {"x-amz-request-payer", "x-other"} <= set(server.requests[-1].headers)


def test_a_redirect_is_signed_anew_but_not_for_another_host(server, signing):
    with FaultyServer() as other:
        other.put("there", b"moved")
        moves = {"b/k": "/b/near%2b?z=1&a=%2f", "b/near+": f"{other.url}/there"}
        server.decide = lambda request: Fault(307, headers={"Location": moves[request.path]})
        assert infeed.read_file("s3://b/k") == b"moved"
        assert [is_signed(request) for request in server.requests] == [True, True]
        sent = {name for request in other.requests for name in request.headers}
        assert sent == {"host", "range", "user-agent", "accept", "accept-encoding"}


@pytest.mark.parametrize("status", [301, 307, 400])
def test_a_request_is_signed_for_the_region_that_the_server_names(server, signing, status):
    elsewhere = {"x-amz-bucket-region": "eu-north-1", "Location": server.url + "/nowhere"}
    body = b"<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-north-1</Region></Error>"
    fault = Fault(400, body) if status == 400 else Fault(status, headers=elsewhere)
    server.decide = lambda request: None if is_signed(request, "eu-north-1") else fault
    assert infeed.read_file("s3://b/k") == b"data"
    assert {request.path for request in server.requests} == {"b/k"}


@pytest.mark.parametrize(
    ("status", "code"),
    [(400, "RequestTimeout"), (400, "Throttling"), (403, "RequestThrottled"), (503, "SlowDown")],
)
def test_time_outs_and_throttling_are_retried(server, status, code):
    fault = Fault(status, f'<?xml version="1.0"?>\n<Error><Code>{code}</Code></Error>'.encode())
    server.decide = lambda request: fault if len(server.requests) % 2 else None
    assert infeed.read_file("s3://b/k") == b"data"
    assert infeed.read_file(server.url + "/b/k?X-Amz-Signature=1") == b"data"


def test_another_bad_request_is_not_retried(server):
    body = b"<Error><Code>InvalidRequest</Code><Message>RequestTimeout</Message></Error>"
    server.decide = lambda request: Fault(400, body)
    with raises("InvalidArgument", r"400 \(InvalidRequest\)"):
        infeed.read_file("s3://b/k")
    assert len(server.requests) == 1


def test_a_glob_reads_each_object_once_through_pages_and_faults(server, signing):
    keys = [f"train_{i} &+ü" for i in range(8)]
    for key in keys:
        server.put(f"b/{key}", key.encode())

    def decide(request):
        if not is_signed(request):
            return Fault(403)
        if request.path != "b/":
            return None
        assert request.query["prefix"] == "train_"
        first, rest = request.query.get("continuation-token", "0/+ =ü&").split("/")
        if rest != "+ =ü&":
            return Fault(400)
        first = int(first)
        page = "".join(
            f"<Contents><Key>{urllib.parse.quote_plus(key)}</Key><Size>{len(key.encode())}</Size>"
            f"<ETag>&quot;{server.files['b/' + key][1][1:-1]}&#34;</ETag></Contents>"
            for key in keys[first : first + 3]
        )
        page += f"<IsTruncated>{str(first < 6).lower()}</IsTruncated>"
        page += f"<NextContinuationToken>{first + 3}/+ =ü&amp;</NextContinuationToken>"
        xml = f"<ListBucketResult><EncodingType>url</EncodingType>{page}</ListBucketResult>"
        return Fault(200, xml.encode(), after=200 if len(server.requests) == 3 else None)

    server.decide = decide
    assert values(infeed.read_lines("s3://b/train_*")) == [key.encode() for key in keys]


def test_a_listing_may_use_all_of_xml(server):
    keys = ["k <&> ", "k]", "ké€😀"]
    for key in keys:
        server.put(f"b/{key}", b"x")
    page = """\ufeff<?xml version="1.0" encoding="UTF-8"?>
        <ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">
          <!-- <Contents><Key>k-gone</Key><Size>1</Size></Contents> -->
          <Prefix/><IsTruncated>false</IsTruncated>
          <Contents ><Key xml:space="preserve">k &lt;&amp;&gt; </Key><Size> 1 </Size></Contents>
          <Contents><Key><![CDATA[k]]]></Key><Size>1</Size><ETag/></Contents>
          <Contents><Key>k&#233;&#x20AC;&#x1F600;</Key><Size>1</Size></Contents>
        </ListBucketResult >"""
    server.decide = lambda request: Fault(200, page.encode()) if request.path == "b/" else None
    assert [row["key"] for row in infeed.read_files("s3://b/k*")] == [f"s3://b/{k}" for k in keys]


MORE = "<ListBucketResult><IsTruncated>true</IsTruncated>{}</ListBucketResult>"


@pytest.mark.parametrize(
    ("page", "fault"),
    [
        ("<html>Sign in</html>", "is not one of S3's"),
        ("<ListBucketResult><Contents><Key>k</Key><Size>4</Size></Contents>", "is cut short"),
        (MORE.format("<Contents><Key>k</Key></Contents>"), "lacks a key or a size"),
        (MORE.format(""), "stops with no way"),
        (MORE.format("<NextContinuationToken>same</NextContinuationToken>"), "stops with no way"),
    ],
)
def test_an_incomplete_listing_is_an_error(server, page, fault):
    server.decide = lambda request: Fault(200, page.encode()) if request.path == "b/" else None
    with raises("FailedPrecondition", f"listing of 's3://b/k' {fault}"):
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
