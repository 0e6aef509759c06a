"""Uses an installed infeed as a user would. Needs only its dependencies and the openssl program.

As a script, it does all of it. With --bundled it also requires that infeed has loaded no library
from outside its wheel, but for those that every Linux has.
"""

import contextlib
import functools
import http.server
import importlib.metadata
import json
import os
import re
import ssl
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from unittest import mock

import numpy as np

SAMPLES = Path(__file__).parent / "samples"
# The letter a. Python's own codecs would load the system's libraries.
PACKED = {
    "xz": "fd377a585a0000016922de36020021010c0000008f98419c010000610000"
    "000043beb7e800011501a96334609042990d010000000001595a",
    "bzip2": "425a683931415926535919939b6b00000001002000200021184682ee48a70a120332736d60",
    "lz4": "04224d18604082010000806100000000",
}
OF_EVERY_LINUX = r"lib(c|m|dl|rt|pthread|resolv|z|gcc_s|stdc\+\+)\.so"


def batches_of(files):
    import infeed

    features = {"tokens": infeed.Feature("int64", shape=[-1]), "id": infeed.Feature("int64")}
    records = infeed.read_tfrecord(files).shuffle(500, seed=7).parse_example(features)
    return records.batch(64, masks={"tokens": "mask"})


def ids_of(batches):
    return [i for batch in batches for i in batch["id"].tolist()]


def stream_and_resume(folder):
    """Leaves the shards train@4 in the folder, and returns their ids as shuffled."""
    import infeed

    for shard, compression in enumerate(["none", "gzip", "zstd", "zlib"]):
        name = infeed.sharded_filename(folder / "train", shard, 4)
        with infeed.RecordWriter(name, compression) as writer:
            for i in range(shard * 500, shard * 500 + 500):
                writer.write(infeed.encode_example({"tokens": [i + 1] * (1 + i % 50), "id": i}))
    batches = batches_of(folder / "train@4")
    loader, ids = infeed.Loader(batches, threads=2), []
    for step, batch in enumerate(loader, 1):
        assert (batch["mask"].sum(1) == 1 + batch["id"] % 50).all()
        assert (batch["tokens"] == (batch["id"][:, None] + 1) * batch["mask"]).all()
        ids += batch["id"].tolist()
        if step == 10:
            state = json.dumps(loader.state_dict())
    assert ids != sorted(ids) == list(range(2000))
    resumed = infeed.Loader(batches)
    resumed.load_state_dict(json.loads(state))
    assert ids_of(resumed) == ids[640:]

    (folder / "rows.jsonl").write_text('{"a": 1}\n{"a": 2}\n')
    assert [row["a"] for row in infeed.read_jsonl(folder / "rows.jsonl")] == [1, 2]
    for codec, packed in PACKED.items():
        (folder / codec).write_bytes(bytes.fromhex(packed))
        assert [line["value"] for line in infeed.read_lines(folder / codec)] == [b"a"]
    return ids


def check_ramp(pixels):
    y, x = np.mgrid[:96, :128]
    np.testing.assert_allclose(np.asarray(pixels, int), np.dstack([2 * x, 2 * y, x + y]), atol=4)


def decode_media():
    import infeed

    images = list(infeed.read_files(SAMPLES / "ramp.*").decode_image("value"))
    sounds = list(infeed.read_files(SAMPLES / "tone.*").decode_audio("value"))
    assert (len(images), len(sounds)) == (5, 2)
    for image in images:
        check_ramp(image["value"])
    for sound in sounds:
        np.testing.assert_allclose(sound["value"][:, 0], np.sin(np.arange(800) / 10) / 2, atol=0.1)


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle(self):
        # This server answers a range with the whole file, so infeed hangs up once it has its part.
        with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
            super().handle()


def read_over_https(folder, ids, system_store=None):
    """Trusts the server through SSL_CERT_FILE, or by putting its certificate in a new store."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(f"{request} {names}".split(), cwd=folder, check=True, capture_output=True)
    trust = {"SSL_CERT_FILE": "" if system_store else str(folder / "cert.pem"), "no_proxy": "*"}
    if system_store:
        with open(system_store, "xb") as store:
            store.write((folder / "cert.pem").read_bytes())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    handler = functools.partial(QuietHandler, directory=folder)
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        mock.patch.dict(os.environ, trust),
    ):
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        assert ids_of(batches_of(f"https://127.0.0.1:{server.server_port}/train@4")) == ids
        server.shutdown()


class Bucket(QuietHandler):
    """Has the one object s3://bucket/a, for those who sign with the key ID."""

    def do_GET(self):
        listing = "<ListBucketResult><Contents><Key>a</Key><Size>2</Size></Contents>"
        bodies = {"/bucket/a": b"hi", "/bucket/": f"{listing}</ListBucketResult>".encode()}
        body = bodies.get(self.path.partition("?")[0], b"")
        signed = "=ID/" in self.headers.get("Authorization", "")
        self.send_response(200 if body and signed else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def read_from_s3(folder):
    """It takes the libraries for INI, SHA-256 and XML."""
    import infeed

    (folder / "aws").write_text("[default]\naws_access_key_id = ID\naws_secret_access_key = s\n")
    files = dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], str(folder / "aws"))
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server,
        mock.patch.dict(os.environ, files, no_proxy="*"),
    ):
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        store = infeed.S3FileSystem(endpoint=endpoint, profile="default")
        infeed.register_file_system("s3://bucket/", store)
        assert list(infeed.read_lines("s3://bucket/*")) == [{"value": b"hi"}]
        server.shutdown()


def use_the_library(folder):
    read_from_s3(folder)
    read_over_https(folder, stream_and_resume(folder))
    decode_media()


def use_the_command(folder):
    import infeed

    def command(*arguments):
        program = Path(sys.executable).with_name("infeed")
        return subprocess.check_output([program, *arguments], text=True)

    assert infeed.__version__ == importlib.metadata.version("infeed")
    assert command("--version").split() == ["infeed", infeed.__version__]
    assert "tokens" in command("inspect", folder / "train@4")


def loaded_libraries():
    return set(re.findall(r"/\S+\.so\S*$", Path("/proc/self/maps").read_text(), re.MULTILINE))


def main():
    before = loaded_libraries()
    with tempfile.TemporaryDirectory() as folder:
        use_the_library(Path(folder))
        use_the_command(Path(folder))
    if sys.argv[1:] == ["--bundled"]:
        added = loaded_libraries() - before
        ours = {path for path in added if re.search(r"/infeed(\.libs)?/[^/]+$", path)}
        assert any("libcurl" in path for path in ours)
        allowed = rf"{OF_EVERY_LINUX}|\.cpython-|/libnss_|/libtbbmalloc"
        assert [path for path in added - ours if not re.search(allowed, path)] == []
    print("infeed works.")


if __name__ == "__main__":
    main()
