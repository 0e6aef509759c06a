"""What inspect says about images and audio, and that verify decodes every format."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import sound
from cli_support import by_name, example, framed, put, report, run, tar
from media import encode, picture
from PIL import Image

import infeed

pytestmark = pytest.mark.usefixtures("in_tmp_path")

TURNED = Image.Exif()
TURNED[0x112] = 6
IMAGES = {
    "0.jpg": encode(picture(10, 80), "JPEG", exif=TURNED),
    "1.jpg": encode(picture(20, 70), "JPEG", "CMYK"),
    "2.png": encode(picture(30, 60)[..., 0] * np.uint16(257), "PNG"),
    "3.webp": encode(picture(40, 50, 4), "WEBP"),
    "4.gif": encode(picture(50, 40), "GIF"),
    "5.bmp": encode(picture(60, 30), "BMP", "1"),
    "6.tif": encode(picture(20, 70), "TIFF", exif=TURNED),  # It is turned without being asked.
    "7.avif": encode(picture(80, 10), "AVIF", exif=TURNED, speed=10),
}
CLIPS = {
    "a.wav": sound.encode(np.zeros((4000, 2)), rate=8000),
    "b.flac": sound.encode(np.zeros(16_000), "FLAC"),
    "c.mp3": sound.encode(np.zeros(32_000), "MP3"),
}


def check_images(images):
    formats = dict.fromkeys(["PNG", "WebP", "GIF", "BMP", "TIFF", "AVIF"], 1) | {"JPEG": 2}
    assert (images["count"], images["formats"], images["rotated"]) == (8, formats, 2)
    assert images["modes"] == {"RGB": 3, "CMYK": 1, "L uint16": 1, "RGBA": 1, "P": 1, "1": 1}
    for side in ("height", "width"):
        assert [images[side][key] for key in ("min", "p50", "max", "total")] == [10, 40, 80, 360]


def check_clips(audio):
    assert (audio["count"], audio["formats"]) == (3, {"WAV": 1, "FLAC": 1, "MP3": 1})
    assert (audio["rates"], audio["channels"]) == ({"8000": 1, "16000": 2}, {"1": 2, "2": 1})
    assert [audio["milliseconds"][key] for key in ("min", "p50", "max")] == [500, 1000, 2000]
    assert audio["seconds"] == 3.5


def put_all(files):
    return [put(f"data/{name}", data) for name, data in files.items()]


@pytest.mark.parametrize("container", ["folder", "tar", "tfrecord", "parquet"])
def test_inspect_describes_media_in_a(container):
    values = [*IMAGES.values(), *CLIPS.values()]
    if container == "folder":
        put_all(IMAGES | CLIPS)
    elif container == "tar":
        put("data", tar({f"{i}.value": data for i, data in enumerate(values)}))
    elif container == "tfrecord":
        put("data", framed(example({"value": [data]}) for data in values))
    if container == "parquet":
        pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
        pq.write_table(pa.table({"value": values}), "data")
        env = {**os.environ, "PYTHONPATH": os.path.dirname(infeed.__path__[0])}
        command = [sys.executable, "-m", "infeed", "inspect", "data", "--json"]
        result = json.loads(subprocess.check_output(command, env=env))
    else:
        result = report("inspect", "data")
    field = by_name(result["features"])["value"]
    check_images(field["images"])
    check_clips(field["audio"])
    assert "unreadable" not in field


def test_the_text_report():
    odd = {
        "8.jpg": "<!DOCTYPE html>",
        "9.jpg": b"\0\0\0\x18ftypheic",
        "9.gif": IMAGES["4.gif"][:30],
    }
    put_all(IMAGES | CLIPS | odd)
    lines = [" ".join(line.split()) for line in run("inspect", "data")[0].splitlines()]
    assert lines[lines.index("images 8 in 'value'") + 1 :] == [
        "formats JPEG (2), AVIF (1), BMP (1), GIF (1), PNG (1), TIFF (1), WebP (1)",
        "modes RGB (3), 1 (1), CMYK (1), L uint16 (1), P (1), RGBA (1)",
        "heights 10 to 80 (median 40)",
        "widths 10 to 80 (median 40)",
        "rotated 2. decode_image(..., exif=True) turns them upright.",
        "",
        "clips 3 in 'value'",
        "formats FLAC (1), MP3 (1), WAV (1)",
        "rates (Hz) 16000 (2), 8000 (1)",
        "channels 1 (2), 2 (1)",
        "durations 0.50 s to 2.00 s (median 1.00 s)",
        "in all 3.50 s",
        "",
        "unreadable 3 in 'value'",
        "1 It is a HEIC image.",
        "1 It is a web page.",
        "1 The GIF image cannot be decoded: it is cut short.",
    ]


def test_text_is_not_taken_for_media():
    put(
        "data",
        framed(example({"x": [text]}) for text in (b"<html>", b"GIF89a is old", b"\xff\xfb")),
    )
    (field,) = report("inspect", "data")["features"]
    assert not field.keys() & {"images", "audio", "unreadable"}


def test_inspect_follows_a_manifest():
    put_all(IMAGES | CLIPS)
    put("list.csv", "\n".join(["path,label", *(f"{name},1" for name in [*IMAGES, "gone", *CLIPS])]))
    flags = ["inspect", "list.csv", "--follow", "path", "--root", "data"]
    (followed,) = report(*flags)["followed"]
    check_images(followed["images"])
    check_clips(followed["audio"])
    assert (followed["name"], sum(followed["unreadable"].values())) == ("path", 1)
    assert "8 in 'path'" in run(*flags)[0]
    assert report(*flags, "-n", 2)["followed"][0]["images"]["count"] == 2
    assert "--root needs --follow" in run("inspect", "list.csv", "--root", "data", status=2)[1]


def test_verify_decodes_every_format_of_image():
    put_all(IMAGES)
    assert report("verify", "data")["records"] == 8
    for name in ("4.gif", "5.bmp", "6.tif", "7.avif"):
        put(f"data/{name}", IMAGES[name][:-40])
        put(name + ".tar", tar({name: IMAGES[name], "1" + name: IMAGES[name][:-40]}))
        assert report("verify", name + ".tar", status=1)["records"] == 1
    assert report("verify", "data", status=1)["records"] == 4


def test_clips_of_several_rates_are_sound():
    put_all(CLIPS)
    assert report("verify", "data")["errors"] == []
