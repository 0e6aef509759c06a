"""infeed verify."""

import gzip
import os

import pytest
from cli_support import example, framed, png, put, ramp, report, run, tar

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def flipped(records, *places):
    """Each place is a record's number and a byte of its frame."""
    data = bytearray(framed(records))
    for record, byte in places:
        data[len(framed(records[:record])) + byte] ^= 1
    return bytes(data)


def places(result):
    return [(error.get("file"), error.get("record")) for error in result["errors"]]


def test_sound_files_pass():
    result = report("verify", put("a", framed(ramp(5))), put("b", b""))
    assert (result["records"], result["errors"], result["complete"]) == (5, [], True)


def test_each_damaged_record_of_each_file_is_listed():
    records = ramp(10)
    put("a", flipped(records, (0, 1), (4, 15), (7, 15)))
    put("b", framed(records))
    put("c", gzip.compress(framed(records))[:-12])
    result = report("verify", "*", status=1)
    assert places(result)[:3] == [("a", 0), ("a", 4), ("a", 7)]
    last = result["errors"][3]
    assert (last["file"], last["end_offset"], len(result["errors"])) == ("c", -1, 4)
    assert result["records"] == 7 + 10 + last["record"]
    assert result["errors"][1]["end_offset"] == len(framed(records[:5]))
    lines = run("verify", "*", status=1)[0].splitlines()
    assert lines[1].startswith(f"DataLoss: 'a', record 4 at offset {len(framed(records[:4]))}: ")
    assert "made at" not in "".join(lines)


def test_a_file_whose_first_header_is_damaged_is_still_recognised():
    result = report("verify", put("a", flipped(ramp(3), (0, 9))), status=1)
    assert (result["format"], result["records"]) == ("tfrecord", 2)


def test_a_file_that_cannot_be_read_does_not_hide_the_others():
    put("a", framed(ramp(2)))
    put("b", b"7z\xbc\xaf\x27\x1c and so on")
    put("c", flipped(ramp(3), (1, 15)))
    result = report("verify", "*", status=1)
    assert [error["code"] for error in result["errors"]] == ["Unimplemented", "DataLoss"]
    assert (result["records"], result["complete"]) == (4, True)


@pytest.mark.parametrize(("most", "complete"), [(2, False), (3, True)])
def test_max_errors(most, complete):
    put("a", flipped(ramp(9), (1, 15), (3, 15), (5, 15)))
    result = report("verify", "a", "--max-errors", most, status=1)
    assert (len(result["errors"]), result["complete"]) == (most, complete)


def test_bad_rows_of_tables_are_listed():
    put("a.jsonl", '{"n": 1}\n' * 5 + '{"n": \n' + '{"n": 2}\n')
    put("a.csv", "n,m\n" + "1,2\n" * 5 + "1,2,3\n" + "1,2\n")
    for name in ("a.jsonl", "a.csv"):
        result = report("verify", name, status=1)
        assert (result["records"], [file for file, _ in places(result)]) == (6, [name])


def test_images_are_decoded_wherever_they_lie():
    images = [png(4, 4), png(40, 40)[:50], png(4, 4), png(4, 4)]
    for i, image in enumerate(images):
        put(f"folder/{i}.png", image)
        put(f"folder/{i}.txt", "A caption.")
    put("a.tar", tar({f"{i}.png": image for i, image in enumerate(images)}))
    put("a.rec", framed(example({"x": [image], "y": [1]}) for image in images))
    for spec, file, sound in [
        ("folder", "folder/1.png", 7),
        ("a.tar",) * 2 + (3,),
        ("a.rec",) * 2 + (3,),
    ]:
        result = report("verify", spec, status=1)
        assert (result["records"], [name for name, _ in places(result)]) == (sound, [file])
        assert report("verify", spec, "--raw")["records"] == sound + 1


@pytest.mark.parametrize(
    "command", ["verify", "inspect", "bench", "convert -o out --skip-errors 9"]
)
def test_text_from_a_table_cannot_steer_the_terminal(command):
    name = os.fsdecode(b"\x1b[2J\xc2\x9b.csv")
    put(name, "n\x1b]0;x\x07\u202e,m\n1,2\n\x1b[31m\x9b\u202e,2\n")
    flags = ["--feature", "n\x1b]0;x\x07\u202e=int64"]
    out, err = run(*command.split(), name, *flags, status=0 if "convert" in command else 1)
    assert "[31m" in out + err
    assert (out + err).replace("\n", "").isprintable()


def test_odd_records_in_the_sample_hide_no_damage():
    good = example({"image": [png(4, 4)]})
    odd = [b"\x0a\xff", example({}), example({"image": [png(4, 4)[:40]]})]
    put("a", framed([good] * 20 + odd))
    assert places(report("verify", "a", status=1)) == [("a", 20), ("a", 21), ("a", 22)]
    assert report("verify", "a", "--raw")["records"] == 23


def test_examples_without_media_are_parsed_too():
    put("a", framed([*ramp(20), b"\x0a\xff"]))
    assert places(report("verify", "a", status=1)) == [("a", 20)]


def test_what_is_not_decoded_is_named():
    put("a", framed([example({"mask": [png(4, 4)]}), example({"n": [1]})]))
    assert "'mask' is not decoded" in report("verify", "a")["notes"][0]


def test_a_members_extension_says_what_it_should_be():
    put("a.tar", tar({"a.png": png(4, 4), "b.png": b"<html>", "c.png": b"<html>"}))
    assert places(report("verify", "a.tar", status=1)) == [("a.tar", 1), ("a.tar", 2)]


def test_sequence_examples_are_sound_with_uneven_or_missing_steps():
    steps = [{"s": [[1], [2, 3]]}, {"s": [None, [2]]}, None]
    put("a", framed([example({"n": [1]}, sequences) for sequences in steps]))
    assert report("verify", "a")["records"] == 3
