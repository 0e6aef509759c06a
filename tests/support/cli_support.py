"""Running the infeed command, and a TFRecord encoder of the tests' own."""

import fcntl
import io
import json
import os
import pty
import struct
import subprocess
import tarfile
import termios
import wave
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMMAND = os.environ.get("INFEED_COMMAND", str(ROOT / "build/cli/infeed"))
CORPUS = ROOT.parent / "shared/corpus"


def crc_of_byte(crc):
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


CRC_TABLE = [crc_of_byte(byte) for byte in range(256)]


def with_checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def framed(records):
    return b"".join(with_checksum(struct.pack("<Q", len(r))) + with_checksum(r) for r in records)


def varint(n):
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)


def field(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


def feature(values):
    """None has no kind, and an empty list is of int64."""
    if values is None:
        return b""
    if values and isinstance(values[0], bytes):
        return field(1, b"".join(field(1, value) for value in values))
    if values and isinstance(values[0], float):
        return field(2, field(1, struct.pack(f"<{len(values)}f", *values)))
    return field(3, field(1, b"".join(map(varint, values))))


def example(features, sequences=None):
    def entry(name, value):
        return field(1, field(1, os.fsencode(name)) + field(2, value))

    record = field(1, b"".join(entry(k, feature(v)) for k, v in features.items()))
    for name, steps in (sequences or {}).items():
        record += field(2, entry(name, b"".join(field(1, feature(s)) for s in steps)))
    return record


def write(records, name="data"):
    Path(name).write_bytes(framed(records))
    return name


def run(*args, status=0):
    result = subprocess.run([COMMAND, *map(str, args)], capture_output=True, timeout=60)
    assert result.returncode == status, result.stderr
    # What verify finds is its report, and no complaint.
    silent = status == 0 or (args[:1] == ("verify",) and result.stdout != b"")
    assert (result.stderr == b"") == silent, result.stderr
    return result.stdout.decode(), result.stderr.decode()


def report(*args, status=0):
    return json.loads(run(*args, "--json", status=status)[0])


def by_name(features):
    return {feature["name"]: feature for feature in features}


def ramp(count):
    return [example({"tokens": [7] * (i + 1)}) for i in range(count)]


def run_on_terminal(*args, columns=80, term="xterm"):
    """Standard output, and what a terminal on standard error was sent."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    env = {**os.environ, "TERM": term}
    with subprocess.Popen([COMMAND, *args], stdout=subprocess.PIPE, stderr=theirs, env=env) as p:
        os.close(theirs)
        sent = b""
        try:
            while chunk := os.read(ours, 4096):
                sent += chunk
        except OSError:  # How Linux says that the other side has closed.
            pass
        os.close(ours)
        out = p.stdout.read()
    assert p.returncode == 0
    return out, sent.decode()


def png(width, height):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">2I5B", width, height, 8, 0, 0, 0, 0))
    rows = bytes((width + 1) * height) if width * height < 1 << 20 else bytes(100)
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def wav(frames):
    out = io.BytesIO()
    with wave.open(out, "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(2 * frames))
    return out.getvalue()


def tar(members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def put(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return name
