"""`infeed verify --follow`."""

import json

import pytest
from cli_support import example, png, put, report, run, wav, write

pytestmark = pytest.mark.usefixtures("in_tmp_path")
FILES = {
    "a.png": png(3, 2),
    "cut.png": png(30, 20)[:50],
    "a.wav": wav(5),
    "page.wav": b"no sound",
    "a.txt": b"a caption",
    "image": png(2, 2),
    "cut": png(30, 20)[:50],
}


@pytest.fixture(autouse=True)
def files(in_tmp_path):
    for name, data in FILES.items():
        put(f"set/{name}", data)


def follow(manifest, *more, status=1):
    return report("verify", manifest, "--follow", "path", "--root", "set", *more, status=status)


def test_every_missing_or_damaged_file_is_listed_once_with_its_row():
    paths = [*FILES, "absent.png", "absent", "../rows.csv"]
    rows = "".join(f"{n},{path}\n" for n, path in enumerate(paths))
    result = follow(put("rows.csv", f"n,path\n{rows}10,a.png,extra\n"))
    errors = [each.get("error", each) for each in result["errors"]]
    assert [error["record"] for error in errors] == [10, 1, 3, 6, 7, 8, 9]
    for error in errors[1:]:
        assert f"{paths[error['record']]}'" in error["message"]
    assert (result["records"], result["followed"], result["complete"]) == (4, 4, True)
    assert len(follow("rows.csv", "--raw")["errors"]) == 4
    result = follow("rows.csv", "--max-errors", 3)
    assert (len(result["errors"]), result["complete"]) == (3, False)


def test_lists_and_examples_are_followed():
    lists = [["a.png", "a.wav"], ["x", "a.txt", "y"], [], None]
    result = follow(put("rows.jsonl", "".join(json.dumps({"path": p}) + "\n" for p in lists)))
    assert (result["records"], result["followed"], len(result["errors"])) == (2, 3, 3)
    result = follow(write([example({"path": [b"a.png", b"image"]})]), status=0)
    assert (result["records"], result["followed"]) == (1, 2)


def test_the_report_and_the_mistakes():
    put("set/rows.csv", "path,other,n\na.png,a.wav,1\n")
    text, _ = run("verify", "set/rows.csv", "--follow", "path,other", "--root", "set")
    assert "followed  2 sound files" in text
    assert "give --root its folder" in run("verify", "set/rows.csv", "--follow=path", status=1)[0]
    assert "--follow" in run("verify", "set/rows.csv", "--root", "set", status=2)[1]
    assert "no paths" in run("verify", "set/rows.csv", "--follow", "n", status=1)[1]
    assert "root 'x'" in run("verify", "set/rows.csv", "--follow=path", "--root=x", status=1)[1]


def test_among_images_a_file_of_no_kind_is_a_broken_one():
    for name, data in {"page": "<!DOCTYPE html>", "words": "Not found", "empty": ""}.items():
        put(f"set/{name}", data)
    result = follow(put("rows.csv", "path\nimage\npage\nwords\nempty\na.txt\n"))
    assert (result["followed"], len(result["errors"])) == (2, 3)
    assert follow(put("other.csv", "path\npage\nwords\n"), status=0)["followed"] == 2


def test_the_limit_on_a_record_is_that_on_its_files():
    put("set/large", bytes(5000))
    result = follow(put("rows.csv", "path\nlarge\n"), "--max-record-bytes", 4999)
    assert "--max-record-bytes" in json.dumps(result["errors"])
