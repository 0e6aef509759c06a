"""URLs from real servers: nginx, with TLS, and MinIO, which checks S3's signatures."""

import concurrent.futures
import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
import servers

import infeed

pytestmark = pytest.mark.serial  # Each server takes a port that was free a moment before.
ROOT = Path(__file__).parents[2]
# Set for the second run of these tests: the file that libcurl must be loaded from.
OTHER_LIBCURL = os.environ.get("INFEED_TEST_LIBCURL")
ODD_KEYS = ["a b", "a+b", "día=1/ü 日本", "100%", "a&b;c,d:e@f", "(x)!'~$#"]


@pytest.fixture(autouse=True)
def sealed(monkeypatch, tmp_path):
    """Keeps the user's keys, proxies and cache out, and every request on loopback."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "SSL_", "INFEED_DISK")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("HOME", str(tmp_path))
    yield
    infeed.register_file_system("s3://", None)


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    rng = random.Random(0)
    for i, compression in enumerate(["none", "zstd", "none"]):
        with infeed.RecordWriter(infeed.sharded_filename(folder / "d", i, 3), compression) as out:
            for _ in range(800 - 300 * i):
                out.write(rng.randbytes(rng.randrange(20_000)))
    return folder


def batches(files):
    return list(infeed.Loader(infeed.read_tfrecord(files).shuffle(100).batch(32)))


@pytest.fixture(scope="module")
def web(tmp_path_factory, shards):
    folder = tmp_path_factory.mktemp("nginx")
    with servers.nginx(folder) as (plain, secure):
        for shard in shards.iterdir():
            (folder / "files" / shard.name).symlink_to(shard)
        yield folder, f"http://127.0.0.1:{plain}", f"https://127.0.0.1:{secure}"


@pytest.fixture(scope="module")
def store(tmp_path_factory, shards):
    with servers.minio(tmp_path_factory.mktemp("minio")) as client:
        client.send("PUT", "/private")
        client.send("PUT", "/public")
        for shard in shards.iterdir():
            client.send("PUT", f"/private/{shard.name}", shard.read_bytes())
        for key in ODD_KEYS:
            client.send("PUT", f"/private/odd/{key}", key.encode())
        yield client


@pytest.fixture
def s3(sealed, store, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{store.host}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", servers.KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", servers.SECRET)
    return store


def test_nginx_gives_what_local_files_give(web, shards, monkeypatch):
    folder, plain, secure = web
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "cert.pem"))
    expected = batches(shards / "d@3")
    for base in [plain, secure, plain + "/whole"]:
        assert batches(f"{base}/d@3") == expected
    for name, data in [("empty", b""), ("a b+ü=1", b"text " * 100)]:
        (folder / "files" / name).write_bytes(data)
        assert infeed.read_file(f"{secure}/{name}") == data

    (folder / "access.log").write_text("")
    for _ in range(10):
        infeed.read_file(f"{secure}/{name}")
    requests = [line.split()[0] for line in (folder / "access.log").read_text().splitlines()]
    assert len(set(requests)) < len(requests) / 2, "Connections are kept alive."


def test_certificates_are_verified(web, monkeypatch):
    folder, _, secure = web
    with pytest.raises(infeed.Error, match=r"FailedPrecondition.*self.signed certificate"):
        infeed.read_tfrecord(f"{secure}/d@3")
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "cert.pem"))
    with pytest.raises(infeed.Error, match=r"FailedPrecondition.*subject name"):
        infeed.read_tfrecord(secure.replace("127.0.0.1", "localhost") + "/d@3")
    with pytest.raises(infeed.Error, match="from HTTPS to plain HTTP"):
        infeed.read_file(f"{secure}/down")


@pytest.mark.parametrize("style", ["path", "virtual"])
def test_s3_gives_what_local_files_give(s3, shards, style):
    endpoint = f"http://localhost:{s3.port}"
    infeed.register_file_system(
        "s3://", infeed.S3FileSystem(endpoint=endpoint, addressing_style=style)
    )
    assert batches("s3://private/d@3") == batches("s3://private/d-*") == batches(shards / "d@3")
    for key in ODD_KEYS:
        assert infeed.read_file(f"s3://private/odd/{key}") == key.encode()
        assert infeed.matching_files(f"s3://private/odd/{key}*") == [f"s3://private/odd/{key}"]
    found = [record["value"].decode() for record in infeed.read_files("s3://private/odd/**")]
    assert found == sorted(ODD_KEYS)


def test_a_listing_has_many_pages(s3):
    # MinIO's token is a page's last key in base64. Three of "~" or "?" give "+" or "/" there,
    # and this length gives "=".
    stem = "many/a+b=c ü日~~~???/nn"
    names = [f"/private/{stem}-{i:05}-of-01010" for i in range(1010)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: s3.send("PUT", name, name.encode()), names))
    page = s3.send("GET", "/private", query={"list-type": 2, "prefix": stem})
    assert set("+/=") <= set(re.search("<NextContinuationToken>(.*?)<", page)[1])

    pattern = "s3://private/" + stem.replace("?", "[?]")
    assert infeed.matching_files(pattern + "-*") == [f"s3:/{name}" for name in names]
    assert [file.name for file in infeed.expand_files(f"s3://private/{stem}@1010")] == [
        f"s3:/{name}" for name in names
    ]
    assert [r["value"].decode() for r in infeed.read_files("s3://private/many/**")] == names


def test_wrong_keys_and_names_fail_at_once(s3, monkeypatch):
    with pytest.raises(infeed.Error, match=r"NotFound: .*'s3://private/none'"):
        infeed.read_lines("s3://private/none")
    with pytest.raises(infeed.Error, match=r"NotFound: .*no such bucket"):
        infeed.read_lines("s3://absent/*")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(infeed.Error, match=r"PermissionDenied: .*a b'.*SignatureDoesNotMatch"):
        infeed.read_lines("s3://private/odd/a b")


def test_anonymous_access_signed_urls_and_temporary_keys(s3, monkeypatch, tmp_path):
    rule = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"]}
    rule["Resource"] = ["arn:aws:s3:::public", "arn:aws:s3:::public/*"]
    policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
    s3.send("PUT", "/public", policy.encode(), {"policy": ""})
    s3.send("PUT", "/public/a", b"open")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert list(infeed.read_lines("s3://public/*")) == [{"value": b"open"}]
    with pytest.raises(infeed.Error, match=r"PermissionDenied: .*anonymous"):
        infeed.read_file("s3://private/odd/a+b")
    signed = s3.presign("/private/odd/a+b")
    assert list(infeed.read_files(signed)) == [{"key": signed.split("?")[0], "value": b"a+b"}]

    answer = s3.send("POST", "/", b"Action=AssumeRole&Version=2011-06-15", service="sts")
    parts = dict(re.findall(r"<(\w+)>([^<]+)<", answer))
    profile = (
        f"[default]\naws_access_key_id = {parts['AccessKeyId']}\n"
        f"aws_secret_access_key = {parts['SecretAccessKey']}\n"
    )
    infeed.write_file(tmp_path / ".aws/credentials", profile.encode())
    with pytest.raises(infeed.Error, match="PermissionDenied"):
        infeed.read_file("s3://private/odd/a+b")
    profile += f"aws_session_token = {parts['SessionToken']}\n"
    infeed.write_file(tmp_path / ".aws/credentials", profile.encode())
    assert list(infeed.read_lines("s3://private/odd/a+*")) == [{"value": b"a+b"}]


def test_the_command_takes_urls(s3):
    signed = s3.presign("/private/d-00000-of-00003")
    for files, records in [("s3://private/d@3", "1,500"), (signed, "800")]:
        command = [os.environ["INFEED_COMMAND"], "inspect", files]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert re.search(rf"^records +{records}$", printed, re.MULTILINE)
        assert "X-Amz" not in printed


def test_the_intended_libcurl_is_loaded(s3):
    assert infeed.read_file("s3://private/odd/a+b") == b"a+b"
    mapped = set(re.findall(r"/\S+/libcurl[^/\s]*$", Path("/proc/self/maps").read_text(), re.M))
    if OTHER_LIBCURL:
        assert mapped == {OTHER_LIBCURL}
        return
    # Debian's, or the wheel's copy of it. Other packages in this process may have their own.
    linked = subprocess.check_output(["ldd", Path(infeed.__path__[0], "_libcurl.so")], text=True)
    library = str(Path(re.search(r"libcurl\S* => (\S+)", linked)[1]).resolve())
    assert library in mapped
    assert library.startswith("/usr/lib/") or "/infeed.libs/" in library


def test_all_of_these_with_the_libcurl_of_conda_forge(tmp_path):
    """In a process of their own, with a copy of the package whose _libcurl.so is linked to it."""
    prefix = servers.CACHE / "libcurl"
    library = prefix / "lib/libcurl.so.4"
    assert library.exists(), f"{library} is missing. ./run test-integrations installs it."
    package = Path(infeed.__path__[0])
    (tmp_path / "infeed").mkdir()
    (tmp_path / "infeed.libs").symlink_to(package.with_name("infeed.libs"))
    for file in package.iterdir():
        if file.name != "_libcurl.so":
            (tmp_path / "infeed" / file.name).symlink_to(file)
    link = ["g++", "-std=c++20", "-shared", "-fPIC", f"-I{ROOT}", f"-I{prefix}/include"]
    link += [ROOT / "src/remote/libcurl_linked.cc", library, "-o", tmp_path / "infeed/_libcurl.so"]
    subprocess.run(link, check=True)

    variables = os.environ | {
        "PYTHONPATH": str(tmp_path),
        "LD_LIBRARY_PATH": str(library.parent),  # It needs its own OpenSSL.
        "INFEED_TEST_LIBCURL": str(library.resolve()),
        "XDG_CACHE_HOME": str(servers.CACHE.parent),
    }
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    # The second file has listing tokens that MinIO does not make, with spaces and non-ASCII.
    for tests in [__file__, ROOT / "tests/remote/test_remote_s3.py"]:
        arguments = [tests, "-k", "not conda_forge", "--basetemp", tmp_path / "temp"]
        result = subprocess.run(command + arguments, env=variables, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
