"""Folders of files: classes, what systems leave in them, and flat files of tokens."""

import os

import numpy as np
import pytest
from support import column, raises

import infeed


@pytest.fixture
def touch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def touch(*names):
        for name in names:
            infeed.write_file(name, name.encode())

    return touch


def labels(ds):
    return {record["key"]: int(record["y"]) for record in ds}


def test_a_label_is_the_number_of_the_parent_folder(touch):
    touch("set/val/dog/1.jpg", "set/train/dog/2.jpg", "set/train/cat/3.jpg", "set/train/Yak/4.jpg")
    ds = infeed.read_files("set", label="y")
    assert ds.fields == {"key": ("str", ()), "value": ("bytes", ()), "y": ("int64", ())}
    classes = infeed.find_classes("set")
    assert classes == ["Yak", "cat", "dog"]
    for batch in infeed.Loader(ds.shuffle(4).batch(3)):
        assert [classes[y] for y in batch["y"]] == [key.split("/")[2] for key in batch["key"]]
    assert column(infeed.read_files("set/val/*/*.jpg", "y"), "y") == [0]
    assert column(infeed.read_files("set/val/", "y", classes=classes), "y") == [2]


def test_classes_are_named_as_on_disk_however_the_files_are(touch, monkeypatch):
    touch("a [1]/cat/1", "a [1]/dog/2")
    assert infeed.find_classes("a [1]") == ["cat", "dog"]
    monkeypatch.chdir("a [1]/dog")
    assert labels(infeed.read_files(["2", "../cat//1"], "y")) == {"2": 1, "../cat//1": 0}


def test_layouts_that_would_give_wrong_labels_are_refused(touch):
    touch("set/cat/images/1.jpg", "set/dog/images/2.jpg", "flat/cat/1.jpg", "flat/LICENSE")
    with raises("InvalidArgument", "'flat/cat/1.jpg' lies inside that of 'flat/LICENSE'"):
        infeed.read_files("flat", "y")
    with raises("InvalidArgument", "named 'images'.*`classes`"):
        infeed.read_files("set", "y")
    assert column(infeed.read_files("set", "y", classes=["dog", "cat"]), "y") == [1, 0]
    with raises("InvalidArgument", "'set/dog/images/2.jpg'.*not among `classes`"):
        infeed.read_files("set", "y", classes=["cat"])
    with raises("InvalidArgument", "'cat' is given twice"):
        infeed.read_files("set", "y", classes=["cat", "dog", "cat"])
    with raises("InvalidArgument", "needs `label`"):
        infeed.read_files("set", classes=["cat", "dog"])
    with raises("InvalidArgument", "'key'"):
        infeed.read_files("flat/cat", "key")


def test_a_class_folder_with_folders_in_it_is_ambiguous(touch):
    names = ["train/cat/day1/a.jpg", "train/cat/day2/b.jpg", "train/dog/day1/c.jpg"]
    touch(*names)
    for files in "train", "train/**/*.jpg", names:
        with raises("InvalidArgument", "may be 'day1' or 'cat'.*classes"):
            infeed.read_files(files, label="label")
    assert column(infeed.read_files("train", "label", classes=["cat", "dog"]), "label") == [0, 0, 1]


@pytest.mark.parametrize("unlabelled", ["test/c.jpg", "val/images/c.jpg"])
def test_an_unlabelled_split_is_no_class(touch, unlabelled):
    touch("set/train/cat/a.jpg", "set/train/dog/b.jpg", "set/" + unlabelled)
    with raises("InvalidArgument", "one split at a time"):
        infeed.read_files("set", label="label")


def test_splits_that_are_named_may_share_their_classes(touch):
    touch("train/cat/a.jpg", "train/dog/b.png", "train/dog/notes.md", "val/dog/c.jpg")
    assert infeed.find_classes(["train", "val/*/*.jpg"]) == ["cat", "dog"]


@pytest.mark.parametrize(
    "stray", ["annotations/a.xml", "Annotations/a.png", "docs/README", "labels/a.txt", "README.md"]
)
def test_a_folder_that_is_no_class_shifts_no_label(touch, stray):
    touch("train/cat/a.jpg", "train/dog/b.jpg", "train/" + stray)
    with raises("InvalidArgument", stray + ".*pattern"):
        infeed.read_files("train", label="label").skip_errors(9)
    assert column(infeed.read_files("train/*/*.jpg", label="label"), "label") == [0, 1]


def test_a_state_knows_the_classes(touch):
    touch("cat/1", "dog/2")
    state = infeed.Loader(infeed.read_files(".", "y")).state_dict()
    with pytest.raises(infeed.Error, match="Label"):
        infeed.Loader(infeed.read_files(".", "y", classes=["dog", "cat"])).load_state_dict(state)


def test_what_systems_leave_is_not_data(touch):
    litter = [".DS_Store", "cat/._1.jpg", "cat/Thumbs.db", "cat/desktop.ini", "cat/Icon\r"]
    litter += ["__MACOSX/cat/1.jpg", "$RECYCLE.BIN/1.jpg", "cat/@eaDir/1.jpg", "lost+found/1"]
    touch("cat/1.jpg", "cat/1.jpg:Zone.Identifier", *litter)
    for files in (".", "./**", "./*/*", "./**/*.jpg"):
        assert labels(infeed.read_files(files, "y")) == {"./cat/1.jpg": 0}
    assert column(infeed.read_files("cat/Thumbs.db"), "key") == ["cat/Thumbs.db"]
    assert "cat/Thumbs.db" in infeed.matching_files("cat/*")


def test_linked_folders_are_read_once(touch):
    touch("all/cat/1", "all/dog/2", "some/yak/3")
    os.symlink("../all/dog", "some/dog")
    os.symlink("yak", "some/latest")
    os.symlink("../../some", "all/dog/back")
    assert labels(infeed.read_files("some", "y")) == {"some/dog/2": 0, "some/yak/3": 1}


def test_flat_files_of_tokens(touch):
    tokens = np.arange(1003, dtype=np.uint16) * 61
    np.save("tokens.npy", tokens)
    tokens.tofile("tokens.bin")
    for name, header in ("tokens.bin", 0), ("tokens.npy", 128):
        rows = infeed.read_fixed_length(name, 2 * 100, "drop", header_bytes=header)
        ds = rows.decode_raw("value", "uint16", [100]).cast("value", "int64").batch(4)
        assert len(infeed.Loader(ds)) == 3
        found = np.concatenate([batch["value"] for batch in ds])
        assert found.dtype == np.int64
        np.testing.assert_array_equal(found, tokens[:1000].reshape(10, 100))
    with raises("DataLoss", "remainder"):
        list(infeed.read_fixed_length("tokens.bin", 200))
