"""read_tar, against archives that Python's tarfile writes."""

import gzip
import hashlib
import io
import json
import pickle
import random
import tarfile
import zlib

import pytest
from support import CORPUS, column, plain, raises

import infeed

FORMATS = {"ustar": tarfile.USTAR_FORMAT, "gnu": tarfile.GNU_FORMAT, "pax": tarfile.PAX_FORMAT}


def packed(members, format="pax", **options):
    """Members are (name, bytes), or (name, attributes) if they have no contents."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=FORMATS[format], **options) as archive:
        for name, contents in members:
            info = tarfile.TarInfo(name)
            if isinstance(contents, dict):
                for attribute, value in contents.items():
                    setattr(info, attribute, value)
                archive.addfile(info)
            else:
                info.size = len(contents)
                archive.addfile(info, io.BytesIO(contents))
    return out.getvalue()


def members_of(samples):
    return [
        (f"{sample['__key__']}.{field}", value)
        for sample in samples
        for field, value in sample.items()
        if field != "__key__"
    ]


def numbered(count):
    return [{"__key__": f"{n:03}", "cls": b"%d" % n, "jpg": bytes([n]) * 700} for n in range(count)]


@pytest.fixture
def save(tmp_path):
    def save(contents, name="data.tar"):
        (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else packed(contents))
        return tmp_path / name

    return save


def until_error(ds, code, match):
    records = []
    with raises(code, match) as caught:
        for record in ds:
            records.append(record)
    return records, caught.value


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_the_same_samples(save, format):
    keys = ["v2.0/a", "d" * 120 + "/" + "n" * 72, "größe/猫", "./x", "x" * 92, "\udcff"]
    if format != "ustar":
        keys += ["n" * 192, "n" * 191 + "m", "k" * 3000]
    samples = [
        {"__key__": key, "seg.png": b"\x89" * (511 + n), "txt": b"" if n % 2 else b"text"}
        for n, key in enumerate(keys)
    ]
    ds = infeed.read_tar(save(packed(members_of(samples), format)))
    assert ds.fields == {"__key__": ("str", ()), "seg.png": ("bytes", ()), "txt": ("bytes", ())}
    assert list(ds) == samples
    assert list(pickle.loads(pickle.dumps(ds))) == samples


def test_compressed_and_joined_archives(save):
    samples = numbered(6)
    whole = packed(members_of(samples))
    joined = packed(members_of(samples[:2])) + packed(members_of(samples[2:]), "gnu")
    zstd = pytest.importorskip("pyarrow").compress(whole, "zstd", asbytes=True)
    for contents in (gzip.compress(whole), zlib.compress(whole), zstd, joined, whole + b"\0" * 9):
        assert list(infeed.read_tar(save(contents))) == samples
    # This name begins as a zlib stream does.
    assert column(infeed.read_tar(save(packed([("x^.a", b"1")], "ustar"))), "a") == [b"1"]


def test_sizes_in_base_256_and_in_a_pax_header(save):
    def with_size(archive, at, field):
        header = bytearray(archive[at : at + 512])
        header[124:136], header[148:156] = field, b" " * 8
        header[148:155] = b"%06o\0" % sum(header)
        return archive[:at] + header + archive[at + 512 :]

    gnu = with_size(packed([("a.bin", b"12345")], "gnu"), 0, b"\x80" + (5).to_bytes(11))
    info = tarfile.TarInfo("a.bin")
    info.pax_headers = {"size": "5"}
    pax = info.tobuf(tarfile.PAX_FORMAT) + b"12345".ljust(1536, b"\0")
    for archive in (gnu, pax):
        assert column(infeed.read_tar(save(archive)), "bin") == [b"12345"]
    lying = with_size(gnu, 0, b"\x80" + (1 << 30).to_bytes(11))
    with raises("DataLoss", "ends inside 'a.bin', which has 1073741824 bytes"):
        infeed.read_tar(save(lying))


def test_what_systems_leave_is_not_data(save):
    members = [
        ("set", {"type": tarfile.DIRTYPE}),
        ("set/.DS_Store", b"x"),
        ("set/._a.jpg", b"x"),
        ("set/a.jpg", b"A"),
        ("set/a.jpg:Zone.Identifier", b"x"),
        ("set/._a.cls", b"x"),
        ("set/a.cls", b"1"),
        ("set/Thumbs.db", b"x"),
        ("set/pipe.jpg", {"type": tarfile.FIFOTYPE}),
        ("__MACOSX/set/b.jpg", b"x"),
        ("set/.ipynb_checkpoints/b-checkpoint.jpg", b"x"),
        (".cache/b.JPG", b"B"),
        (".cache/b.cls", b"2"),
        ("set/Desktop.ini", b"x"),
    ]
    assert list(infeed.read_tar(save(packed(members, pax_headers={"comment": "global"})))) == [
        {"__key__": "set/a", "cls": b"1", "jpg": b"A"},
        {"__key__": ".cache/b", "cls": b"2", "jpg": b"B"},
    ]


def test_a_missing_member_is_an_error_or_a_default(save):
    members = members_of(numbered(5))
    path = save([*members[:4], ("002.txt", b""), *members[5:]])
    ds = infeed.read_tar(path, ["jpg", "cls"])
    records, error = until_error(
        ds, "InvalidArgument", "'002' has no field 'cls', only 'txt', 'jpg'"
    )
    assert (len(records), error.file, error.record, error.offset) == (2, str(path), 2, 5120)
    assert column(ds.skip_errors(1), "cls") == [b"0", b"1", b"3", b"4"]
    filled = infeed.read_tar(path, defaults={"cls": "-1", "txt": b"none"})
    assert column(filled, "cls") == [b"0", b"1", b"-1", b"3", b"4"]
    assert column(filled, "txt") == [b"none", b"none", b"", b"none", b"none"]


@pytest.mark.parametrize("stray", ["README", "README.md", "004.json"])
def test_a_member_that_fits_no_inferred_field_is_not_lost(save, stray):
    path = save([*members_of(numbered(5)), (stray, b"x")])
    until_error(infeed.read_tar(path), "InvalidArgument", f"'{stray}' fits none.*'cls', 'jpg'")
    loader = infeed.Loader(infeed.read_tar(path, ["cls", "jpg"]).skip_errors(1))
    assert list(loader) == numbered(5)
    assert len(loader.skipped()) == (stray == "README.md")


def test_members_that_hold_text(save):
    samples = [
        {"__key__": "a", "cls": b"7\r\n", "json": b'{"k": [1]}', "p": b" 0.5", "txt": b"\xc3\xa9"},
        {"__key__": "b", "json": b"null", "p": b"\xef\xbb\xbf1e3", "txt": b""},
        {"__key__": "c", "cls": b"7.5", "json": b"1", "p": b"1", "txt": b""},
        {"__key__": "d", "cls": b"300", "json": b"1", "p": b"1", "txt": b""},
    ]
    dtypes = {"cls": "int8", "json": "json", "p": "float32", "txt": str}
    path = save(members_of(samples))
    ds = infeed.read_tar(path, defaults={"cls": -1}, dtypes=dtypes)
    assert (ds.fields["cls"], ds.fields["p"]) == (("int8", ()), ("float32", ()))
    until_error(ds, "InvalidArgument", "record 2.*'cls' holds '7.5', which is not an integer")
    (batch,) = plain(list(ds.skip_errors(2).batch(4)))
    assert batch.pop("__key__") == ["a", "b"]
    assert batch == {"cls": [7, -1], "json": [{"k": [1]}, None], "p": [0.5, 1e3], "txt": ["é", ""]}
    with raises("InvalidArgument", "'label'.*'cls'"):
        infeed.read_tar(path, dtypes={"label": "int64"})


def test_the_limit_on_a_record_is_one_on_a_sample(save):
    path = save([("a.bin", bytes(400_000)), ("b.bin", bytes(600_000))])
    ds = infeed.read_tar(path, ["bin"], max_record_bytes=402_000)
    records, _ = until_error(ds, "ResourceExhausted", "max_record_bytes")
    assert column(records, "__key__") == ["a"]


def test_a_field_may_take_one_of_several_extensions(save):
    path = save([("a.png", b"1"), ("b.JPEG", b"2"), ("c.png", b"no"), ("c.jpg", b"3")])
    assert column(infeed.read_tar(path, "jpg;jpeg;png"), "jpg") == [b"1", b"2", b"3"]


@pytest.mark.parametrize(
    ("member", "message"),
    [
        (("b.jpg", {"type": tarfile.LNKTYPE, "linkname": "a" * 200}), "'b.jpg' is a link"),
        (("b.jpg", {"type": tarfile.SYMTYPE, "linkname": "a.jpg"}), "'b.jpg' is a link"),
        (("b.jpg", {"type": tarfile.GNUTYPE_SPARSE}), "without `--sparse`"),
        (("a.jpg", b"again"), "has 'a.jpg' twice"),
    ],
)
def test_members_without_contents_of_their_own(save, member, message):
    ds = infeed.read_tar(save(packed([("a.jpg", b"1"), member, ("c.jpg", b"3")], "gnu")))
    until_error(ds, "InvalidArgument", message)
    assert column(ds.skip_errors(1), "jpg")[-1] == b"3"


def test_mistakes_are_refused_early(save):
    path = save(members_of(numbered(1)))
    with raises("InvalidArgument", "without its dot"):
        infeed.read_tar(path, [".jpg"])
    with raises("InvalidArgument", "default for 'txt'"):
        infeed.read_tar(path, ["jpg"], defaults={"txt": b""})
    with raises("InvalidArgument", "fields is empty"):
        infeed.read_tar(path, [])
    with raises("DataLoss", r"text.*is text, and not a tar archive"):
        infeed.read_tar(save(b"words " * 200, "text"))
    empty = save([], "empty.tar")
    with raises("InvalidArgument", "Give them as `fields`"):
        infeed.read_tar(empty)
    assert list(infeed.read_tar([empty, path])) == numbered(1)


def test_a_cut_anywhere_before_the_end_mark_is_reported(save):
    whole = packed(members_of(numbered(3)))
    for size in range(64, 3 * 2560 + 1, 64):
        ds = infeed.read_tar(save(whole[:size]), ["cls", "jpg"])
        loader = infeed.Loader(ds.skip_errors(2), threads=1)
        records = list(loader)
        assert records == numbered((size - 1) // 2560)
        assert loader.skipped()[-1].error.code == "DataLoss"
    until_error(infeed.read_tar(save(gzip.compress(whole)[:-9]), ["cls"]), "DataLoss", None)


def test_a_damaged_header_costs_only_its_sample(save):
    samples = numbered(10)
    whole = bytearray(packed(members_of(samples)))
    whole[4 * 2560 + 1] ^= 1
    ds = infeed.read_tar(save(bytes(whole)))
    records, error = until_error(ds, "DataLoss", "checksum")
    assert (records, error.record, error.offset) == (samples[:4], 4, 4 * 2560)
    assert list(ds.skip_errors(2)) == samples[:4] + samples[5:]


def varied(count, largest):
    """Names that differ only beyond what a plain header holds."""
    draw = random.Random(1)
    return [
        {
            "__key__": "n" * draw.choice([3, 120, 600]) + str(n),
            **{field: draw.randbytes(draw.randrange(largest)) for field in "abc"},
        }
        for n in range(count)
    ]


def test_samples_larger_than_a_buffer(save):
    samples = varied(8, 500_000)
    assert list(infeed.read_tar(save(members_of(samples)))) == samples


@pytest.mark.parametrize("format", ["gnu", "pax"])
def test_ranks_may_cut_an_archive_at_any_block(save, format):
    samples = varied(12, 700)
    members = members_of(samples)
    for at in 20, 9, 3:
        members.insert(at, ("._" + "litter" * 30, b"x"))
    archive = packed(members[:11], format) + packed(members[11:], format)
    ds = infeed.read_tar(save(archive))
    world = len(archive) // 500
    shares = [list(infeed.Loader(ds.shard(rank, world), threads=1)) for rank in range(world)]
    assert [sample for share in shares for sample in share] == samples
    assert sum(map(bool, shares)) > 6


def test_a_global_shuffle(save):
    samples = varied(20, 700)
    shuffled = list(infeed.read_tar(save(members_of(samples))).shuffle_global())
    assert shuffled != samples
    assert sorted(shuffled, key=samples.index) == samples


def test_resuming_at_every_sample(save):
    ds = infeed.read_tar([save(members_of(varied(9, 900)), name) for name in "ab"]).shuffle(4)
    loader = infeed.Loader(ds)
    pairs = [(record, loader.state_dict()) for record in loader]
    for done, (_, state) in enumerate(pairs[:-1], 1):
        resumed = infeed.Loader(ds)
        resumed.load_state_dict(state)
        assert list(resumed) == [record for record, _ in pairs[done:]]


def corpus():
    if not CORPUS.is_dir():
        return [pytest.param(None, marks=pytest.mark.skip(reason=f"{CORPUS} is absent"))]
    lines = map(json.loads, (CORPUS / "manifest.jsonl").read_text().splitlines())
    return [pytest.param(line, id=line["path"]) for line in lines if line["format"] == "tar"]


@pytest.mark.parametrize("file", corpus())
def test_archives_that_other_projects_wrote(file):
    path, expected = CORPUS / file["path"], file["expected"]
    samples = list(infeed.read_tar(path))
    assert len(samples) == expected["samples"]
    assert samples[0]["__key__"] == expected["first_key"]
    assert samples[-1]["__key__"] == expected["last_key"]
    assert list(samples[0]) == ["__key__", *sorted(expected["fields"])]
    members = dict(members_of(samples))
    with tarfile.open(path) as archive:
        payload = b"".join(members[member.name] for member in archive if member.isfile())
    assert hashlib.sha256(payload).hexdigest() == expected["payload_sha256"]
