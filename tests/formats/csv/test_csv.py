import csv
import gzip
import io
import math
import pickle
import random
import re

import hypothesis
import hypothesis.strategies as st
import pytest
from support import column, plain, raises

import infeed
from infeed import Feature

CLEAN = 'name,count,price\nZoë,1200,0.5\n"b, c",-2,1234.25\nd,3,7\n'
ROWS = [
    {"name": "Zoë", "count": 1200, "price": 0.5},
    {"name": "b, c", "count": -2, "price": 1234.25},
    {"name": "d", "count": 3, "price": 7.0},
]
FEATURES = {"name": Feature("str"), "count": Feature("int64"), "price": Feature("float64")}


@pytest.fixture
def table(tmp_path):
    def table(content, features=None, name="t.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return infeed.read_csv(path, features, **options)

    return table


def rows(ds):
    return plain(list(ds))


def dtypes(ds):
    return [field.dtype for field in ds.fields.values()]


def written(table, **dialect):
    text = io.StringIO(newline="")
    csv.writer(text, **dialect).writerows(table)
    return text.getvalue()


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "compressed utf-16": gzip.compress(CLEAN.encode("utf-16")),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no final line end": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\nd", "\n \t\n\nd") + "\n\n ",
    "title": "Stock\n" + CLEAN,
    "title and gap": "Stock,,\n,,\n" + CLEAN,
    "export details": "Exported,today\nBy,us\nFrom,here\nTo,there\nPage,1\n\n" + CLEAN,
    "comment": "# A comment\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spaces after separators": 'count, name, price\n1200, Zoë, 0.5\n-2, "b, c", 1234.25\n3, d, 7\n',
    "stray spaces": ' name ,count ,price\nZoë, 1200 ,0.5 \n"b, c" ,-2,1234.25\nd,3,\t7\n',
    "all quoted": written(csv.reader(io.StringIO(CLEAN)), quoting=csv.QUOTE_ALL),
    "tabs": written(csv.reader(io.StringIO(CLEAN)), delimiter="\t"),
    "bars": written(csv.reader(io.StringIO(CLEAN)), delimiter="|"),
    "separator line": "sep=:\n" + written(csv.reader(io.StringIO(CLEAN)), delimiter=":"),
    "decimal commas": "name;count;price\nZoë;1200;0,5\nb, c;-2;1234,25\nd;3;7\n",
    "thousands points": "name;count;price\nZoë;1.200;0,5\nb, c;-2;1.234,25\nd;3;7\n",
    "thousands spaces": "name;count;price\nZoë;1\xa0200;0,5\nb, c;-2;1\u202f234,25\nd;3;7\n",
    "full-width digits": CLEAN.replace("0.5", "\uff10\uff0e\uff15").replace("-2", "\uff0d\uff12"),
    "rows of separators": CLEAN.replace("\nd", "\n,,\nd") + ", ,\n,,",
    "minus signs": CLEAN.replace("-", "\u2212"),
    "thousands commas": 'name,count,price\nZoë,"1,200",0.5\n"b, c",-2,"1,234.25"\nd,3,7\n',
}


@pytest.mark.parametrize("features", [None, FEATURES], ids=["inferred", "given"])
@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(table, way, features):
    ds = table(SAVED[way], features)
    assert rows(ds) == ROWS
    assert sorted(dtypes(ds)) == ["float64", "int64", "str"]


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("1,2\n3,4\n", "Line 1 should be the header.*header=False", {"header": False}, [1, 2]),
        ("1,NA\n3,4\n", "header=False", {"header": False, "columns": "column_0"}, [1]),
        ("1,x\n?,y\n3,z\n", "header=False", {"header": False}, [1, "x"]),
        ("a,,\nx,NA,3\ny,2,4\n", "skip_lines", {"skip_lines": 0, "columns": "a"}, ["x"]),
        ("x,2019\na,5\n", "header=True", {"header": True}, ["a", 5]),
        ("Title,\na,b\nc,d\n", "Line 1 .*skip_lines", {"skip_lines": 1}, ["c", "d"]),
        ("Title\na,b\nc,d\n", "Line 2, column 2: .*skip_lines", {"skip_lines": 1}, ["c", "d"]),
        ("a;b\n1,234;x\n", "Line 2, column 1: .*decimal=','", {"decimal": ","}, [1.234, "x"]),
        ("a;b\n1.234;x\n", "Line 2, column 1: .*decimal=','", {"decimal": ","}, [1234, "x"]),
        ("a\tb\n1,5\tx\n", "Line 2, column 1: .*decimal=','", {"decimal": ","}, [1.5, "x"]),
        ("a\n1,5\n", "separator", {"decimal": ","}, [1.5]),
        (b"a,b\nx,\xe9\n", "Line 2, column 2: .*encoding", {"encoding": "latin-1"}, ["x", "é"]),
        (b"a,\xe9\nx,\x80\n", "Line 1, column 2: .*encoding", {"encoding": "cp1252"}, ["x", "€"]),
        (
            'a\tb\n"x" y\tz\n',
            "Line 2, column 1: .*quoting=False",
            {"quoting": False},
            ['"x" y', "z"],
        ),
        ('a,b\n"101,205",x\n7,y\n', "thousands=','", {"thousands": ","}, [101205, "x"]),
        ('a,b\n"101,205",0.5\n7,1\n', "thousands=','", {"thousands": ","}, [101205, 0.5]),
        ("a;b\n1,205,307;x\n7;y\n", "thousands=','", {"thousands": ","}, [1205307, "x"]),
        (
            "a,b\n,kg\nx,1\ny,2\nz,3\n",
            "Line 2, column 2: .*units.*skip_lines",
            {"names": ["a", "b"], "skip_lines": 2},
            ["x", 1],
        ),
        ('a,b\n1, "x,y"\n', "trim=True", {"trim": True}, [1, "x,y"]),
        ("a,a\n1,2\n", "Two columns.*names", {"names": ["a", "b"], "header": True}, [1, 2]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_reads_it(
    table, content, message, options, expected
):
    with raises("InvalidArgument", rf"t\.csv.*{message}"):
        rows(table(content))
    assert list(rows(table(content, **options))[0].values()) == expected


@pytest.mark.parametrize(
    ("cells", "dtype", "values"),
    [
        (["1", "+2", "-3"], "int64", [1, 2, -3]),
        (["1", "2.5", "1e3", ".5", "-inf"], "float64", [1, 2.5, 1000, 0.5, -math.inf]),
        (["1", "", "NA"], "float64", [1, math.nan, math.nan]),
        (["true", "FALSE"], "bool", [True, False]),
        (["true", ""], "str", None),
        (["10115", "01067"], "str", None),
        (["1", str(2**64)], "str", None),
        ([str(2**53 + 1), ""], "str", None),
        (["1", "0x10", "one"], "str", None),
        (["NA", "", " x "], "str", None),
        (["1", "1,2", "1,2,3"], "str", None),
        (["776", "1,058", "2,500"], "int64", [776, 1058, 2500]),
        (["3101282", "A/5 21171", "113803", "PC 17599", "373450"], "str", None),
        (["#win!", "-", "(1)"], "str", None),
    ],
)
def test_inference_loses_nothing(table, cells, dtype, values):
    ds = table(written([["k", "v"], *(["k", cell] for cell in cells)]))
    assert ds.fields["v"].dtype == dtype
    assert column(ds, "v") == (pytest.approx(values, nan_ok=True) if values else cells)


@pytest.mark.parametrize("before", [30, 60_000])
@pytest.mark.parametrize("save", [str.encode, lambda text: gzip.compress(text.encode("utf-16"), 1)])
def test_a_value_that_contradicts_the_type_has_its_line_and_column(table, before, save):
    good = '"two\r\nlines",1\r\n\r\n'
    ds = table(save("a,b\r\n" + good * before + '"x\ny",oops\r\n' + good))
    line = 1 + 3 * before + 2
    seen = []
    with raises("InvalidArgument", f"Line {line}, column 2: .*'oops'.*'b' was inferred.*int64"):
        for batch in ds.batch(10):
            seen.extend(batch["b"])
    assert len(seen) == before
    assert sum(len(batch["b"]) for batch in ds.skip_errors(1).batch(1000)) == before + 1


@pytest.mark.parametrize(
    ("early", "late"),
    [
        ("10115", "01067"),
        ("1.5", " 007"),
        ("1\nNA", str(2**53 + 1)),
        ("0.5", str(2**53 + 1)),
        ("true", "1"),
    ],
)
@pytest.mark.parametrize("separator", ",;")
def test_a_late_value_is_not_retyped_in_silence(table, early, late, separator):
    content = "v\n" + f"{early}\n" * 10_000 + late
    with raises("InvalidArgument", f"The cell is '{late}', .*'v' was inferred"):
        list(table(content, separator=separator).batch(50_000))


@pytest.mark.parametrize(
    "odd",
    [
        *([cell] for cell in ("#DIV/0!", "about 3", "Total", str(2**53 + 1))),
        ["#DIV/0!", "#NAME?", "#WERT!", "Err:502", "#####"],
        ["(2)", "3-", "-", "\u2014"],
    ],
)
def test_mistakes_among_a_few_numbers_do_not_make_them_text(table, odd):
    ds = table("k,v\n" + "".join(f"x,{cell}\n" for cell in ["1", "2.5", *odd, "3", "4"]))
    with raises("InvalidArgument", f"Line 4, column 2: The cell is '{re.escape(odd[0])}'"):
        rows(ds)
    assert column(ds.skip_errors(len(odd)), "v") == [1, 2.5, 3, 4]


def test_a_marker_of_no_number_takes_the_default(table):
    features = {
        "n": Feature("int64", default=-1),
        "x": Feature("float32", default=0.5),
        "ids": Feature("int64", [2], default=9),
        "country": Feature("str", default=""),
    }
    content = "n,x,ids,country\nNA,#N/A,NA,NA\n"
    assert rows(table(content, features)) == [{"n": -1, "x": 0.5, "ids": [9, 9], "country": "NA"}]
    with raises("InvalidArgument", "'n' has no value.*default"):
        rows(table(content, {"n": Feature("int64")}))
    with raises("InvalidArgument", "The cell is 'NA'"):
        rows(table(content, features, missing="-"))


@pytest.mark.parametrize(
    "content",
    [
        "img/a.jpg,cat\nimg/b.jpg,dog\n",
        "img/a.png,cat\nimg/b.jpg,dog\nimg/c.jpg,eel\n",
        "a.wav\tHello\nb.wav\tGood night\n",
        "https://a.example/1,A cat\nhttps://b.example,A dog\n",
        "LJ001-0001|Printing\nLJ001-0002|in being\n",
        "9e107d9d372bb6826bd81d3542a419d6,x\ne4d909c290d0fb1ca068ffaddf22cbd0,y\n",
        "good,pos\nbad,neg\nfine,pos\n",
        "".join(f"{word},pos\n" for word in "abcdefghi"),
        "Go.\tVa !\nWho?\tQui ?\n",
    ],
)
def test_a_first_row_of_text_is_not_lost_as_a_header(table, content):
    with raises("InvalidArgument", "Line 1 should be the header.*header=False"):
        table(content)
    assert len(rows(table(content, header=False))) == content.count("\n")
    assert len(rows(table(content, header=True))) == content.count("\n") - 1


@pytest.mark.parametrize(
    "content",
    [
        "image.path,label\nimg/a.jpg,cat\nimg/b.jpg,cat\n",
        "word\nthe\nword\nend\n",
        "sentence1,sentence2\nIt is 1.,It is.\nGo.,Stop.\n",
        "Name,What did you like?\nAda,The tea.\nBob,Nothing.\n",
    ],
)
def test_a_header_above_text_needs_no_option(table, content):
    assert list(table(content).fields) == content.split("\n")[0].split(",")


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("part", ["path,label\na,cat\n", "n,label\n1,cat\n"])
def test_the_headers_of_joined_files_are_no_records(table, mark, part):
    ds = table((mark + part) * 3)
    with raises("InvalidArgument", "Line 3, column 1: The row repeats the header"):
        rows(ds)
    assert rows(ds.skip_errors(2)) == rows(table(part, name="part.csv")) * 3


def test_a_feature_takes_padded_and_rounded_numbers(table):
    features = {"a": Feature("int64"), "b": Feature("float64")}
    assert rows(table(f"a,b\n007,{2**53 + 1}\n", features)) == [{"a": 7, "b": 2.0**53}]


@pytest.mark.parametrize("content", ["Text,n\nthe,1\ntext,2\nend,3\n", "Text\nthe\ntext\nend\n"])
def test_a_value_that_equals_a_wanted_name_is_no_header(table, content):
    with raises("InvalidArgument", "There is no column 'text'. The columns are 'Text'"):
        table(content, columns="text")


def test_shift_jis_keeps_its_backslashes(table):
    content = "path\nC:\\表~\n".encode("shift_jis")
    assert column(table(content, encoding="shift_jis"), "path") == ["C:\\表~"]


def test_many_errors_each_have_their_line(table):
    bad = range(12_000, 100_000, 997)
    ds = table(
        "id,text\n" + "".join(f"{'x' if i in bad else i},some text\n" for i in range(100_000))
    )
    loader = infeed.Loader(ds.shuffle(100).skip_errors(len(bad)).batch(4096))
    assert sum(len(batch["id"]) for batch in loader) == 100_000 - len(bad)
    lines = [str(skipped).split("Line ")[1].split(",")[0] for skipped in loader.skipped()]
    assert sorted(map(int, lines)) == [i + 2 for i in bad]


def test_a_stray_quote_costs_only_its_own_row(table):
    ds = table('a,b\n1,"open\n2,x\n3,"y"\n4,5" disk\n5\n6,"cut')
    loader = infeed.Loader(ds.skip_errors(3))
    assert column(loader, "b") == ["x", "y", '5" disk']
    assert len(loader.skipped()) == 3


def test_features_choose_types_defaults_and_columns(table):
    features = {
        "ids": Feature("int32", [-1]),
        "n": Feature("uint8", default=9),
        "half": Feature("float16", default=0.5),
        "flag": Feature("bool", default=True),
        "meta": Feature("json"),
        "raw": Feature("bytes", default=b"-"),
        "absent": Feature("str", default="none"),
    }
    text = 'n,other,half,flag,ids,meta,raw\n255,?,1.5,0,"[1, 2]","{""a"": [1]}",é\n,,-,,,,\n'
    ds = table(text, features, missing="-")
    assert [list(row.values()) for row in rows(pickle.loads(pickle.dumps(ds)))] == [
        [[1, 2], 255, 1.5, False, {"a": [1]}, "é".encode(), "none"],
        [[], 9, 0.5, True, None, b"-", "none"],
    ]
    with raises("InvalidArgument", "Line 2, column 1: The cell is '256', but 'n' is uint8"):
        rows(table("n\n256\n", {"n": Feature("uint8")}))
    with raises("InvalidArgument", "no column 'nmae'. The columns are 'name', 'count', 'price'"):
        table(CLEAN, {"nmae": Feature("str")})
    ds = table(CLEAN, {"price": Feature("float32")}, columns=["price", "count"])
    assert dtypes(ds) == ["float32", "int64"]


def test_files_without_a_header(table):
    assert rows(table("1,x\n", header=False)) == [{"column_0": 1, "column_1": "x"}]
    assert rows(table("1,x\n", names=["a", "b"], columns="b")) == [{"b": "x"}]
    features = {"a": Feature("str"), "b": Feature("str")}
    assert rows(table("1,x\n", features, header=False)) == [{"a": "1", "b": "x"}]
    assert rows(table("1, x, y\n2, z, w\n", names=list("abc")))[1] == {
        "a": 2,
        "b": "z",
        "c": "w",
    }
    assert rows(table(",a\n0,x\n")) == [{"column_0": 0, "a": "x"}]


def test_rows_of_separators_are_no_records_unless_asked(table):
    assert len(rows(table(CLEAN + ",,\n", skip_empty_rows=False))) == 4
    with raises("InvalidArgument", "Line 5, column 1: .*skip_empty_rows=True"):
        rows(table(CLEAN + ",,\n", FEATURES, skip_empty_rows=False))
    optional = {"count": Feature("int64", default=0)}
    assert column(table(CLEAN + ",,\n", optional), "count") == [1200, -2, 3, 0]
    assert column(table(CLEAN + ",,\n", optional, skip_empty_rows=True), "count") == [1200, -2, 3]


def test_so_are_those_after_the_sample(table, tmp_path):
    content = "a,b\n" + "".join(f"{i}.5,x\n" + ",\n" * (i > 10_000) for i in range(11_000))
    ds = table(content)
    # Its index has those rows, and must not be used for the other.
    kept = infeed.read_csv(tmp_path / "t.csv", skip_empty_rows=False).shuffle_global()
    assert sum(len(batch["a"]) for batch in kept.batch(4096)) == 11_999
    for parts in [ds], [ds.shuffle_global()], [ds.shard(rank, 40) for rank in range(40)]:
        found = [a for part in parts for batch in part.batch(4096) for a in batch["a"].tolist()]
        assert sorted(found) == [i + 0.5 for i in range(11_000)]


def test_files_may_differ(table, tmp_path):
    ways = ["utf-16", "spaces after separators", "decimal commas", "title", "byte-order mark"]
    for i, way in enumerate(ways):
        table(SAVED[way], name=f"{i + 1}.csv")
    (tmp_path / "0.csv").touch()
    assert rows(infeed.read_csv(tmp_path / "*.csv")) == ROWS * len(ways)
    table("name,count\nx,1\n", name="9.csv")
    with raises("InvalidArgument", r"9\.csv.*no column 'price'"):
        rows(infeed.read_csv(tmp_path / "*.csv"))
    table("name,count,price,more\nx,1,2,3\n", name="9.csv")
    with raises("InvalidArgument", r"9\.csv.*'more' is not in the file"):
        rows(infeed.read_csv(tmp_path / "*.csv"))


def test_names_that_the_first_row_has_make_it_a_header(table):
    assert rows(table(CLEAN, names=list(FEATURES))) == ROWS
    texts = dict.fromkeys(FEATURES, Feature("str"))
    assert len(rows(table(CLEAN, texts, names=list(FEATURES), header=False))) == 4


@pytest.mark.parametrize(
    "encoding", ["mac_roman", "utf-8-sig", "utf_16_le", "ISO-8859-15", "gb18030"]
)
def test_encodings_have_their_python_names(table, encoding):
    assert rows(table(CLEAN.encode(encoding), encoding=encoding)) == ROWS


def test_other_formats_are_named(table):
    for content, source in [
        ('{"a": 1}\n{"a": 2}\n', "read_jsonl"),
        ("PAR1\x15\x04", "read_parquet"),
    ]:
        with raises("DataLoss", source):
            table(content)
    assert len(rows(table('{"a": 1}\n{"a": 2}\n', header=False, quoting=False))) == 2


def test_files_without_rows(table):
    assert rows(table("", FEATURES)) == rows(table("a,b")) == []
    with raises("InvalidArgument", "no columns to infer"):
        table("\n")


@pytest.mark.parametrize(
    "options",
    [
        {"separator": "::"},
        {"separator": "\n"},
        {"skip_lines": -1},
        {"decimal": ",", "thousands": ","},
        {"encoding": "runes"},
        {"max_json_depth": 0},
        {"columns": ["name", "name"]},
    ],
)
def test_bad_options_are_named(table, options):
    with raises("InvalidArgument", next(iter(options))):
        table(CLEAN, **options)


def test_rows_precede_a_cut(table):
    data = gzip.compress(CLEAN.encode())[:-4]
    seen = []
    with raises("DataLoss", "cut short"):
        for row in table(data):
            seen.append(plain(row))
    assert seen == ROWS


@hypothesis.given(
    st.lists(st.lists(st.text('ab ,;"\r\né'), min_size=3, max_size=3), max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_python_writes_is_read_back(tmp_path_factory, cells, delimiter, quoting):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(written([list("xyz"), *cells], delimiter=delimiter, quoting=quoting).encode())
    ds = infeed.read_csv(path, dict.fromkeys("xyz", Feature("str", default="")))
    assert [list(row.values()) for row in ds] == cells


CELLS = {
    "plain": lambda rng: "x" * rng.randrange(40),
    "marks": lambda rng: "".join(rng.choices('a,"\n\r', k=rng.randrange(30))),
    "line ends": lambda rng: rng.choice(["\n", ",\n", "\n,", ""]),
    "rare quotes": lambda rng: "a\n1,b\n" * 9000 if rng.random() < 0.0005 else "c" * 20,
    "tables": lambda rng: written(
        [[i, rng.choice(["x", "y,z"])] for i in range(rng.randrange(99))]
    ),
    "huge": lambda rng: "Some prose.\n" * 300_000 if rng.random() < 0.0002 else "",
}


@pytest.mark.parametrize("kind", CELLS)
def test_pieces_begin_at_true_rows(table, kind):
    rng = random.Random(1)
    cells = [CELLS[kind](rng) for _ in range(2000 if kind == "tables" else 20_000)]
    features = {"id": Feature("int64"), "text": Feature("str", default="")}
    ds = table(written([["id", "text"], *enumerate(cells)]), features)
    for parts in ([ds], [ds.shuffle(10)], [ds.shard(rank, 13) for rank in range(13)]):
        batches = [batch for part in parts for batch in infeed.Loader(part.batch(4096))]
        found = [row for b in batches for row in zip(b["id"].tolist(), b["text"], strict=True)]
        assert sorted(found) == list(enumerate(cells))


def test_resuming(table):
    content = "Title\nid,text\n" + "".join(f'{i},"a\nb"\n\n' for i in range(40))
    for data in (content, content.encode("utf-16")):
        ds = table(data).shuffle(8).batch(4)
        loader = infeed.Loader(ds)
        batches, states = zip(*((plain(b), loader.state_dict()) for b in loader), strict=True)
        for done, state in enumerate(states[:-1], 1):
            resumed = infeed.Loader(ds)
            resumed.load_state_dict(state)
            assert rows(resumed) == list(batches[done:])
    with pytest.raises(infeed.Error, match="trim"):
        infeed.Loader(table(data, trim=True).shuffle(8).batch(4)).load_state_dict(states[0])


def test_file_names_of_several_kinds_are_no_header(table):
    with raises("InvalidArgument", "header=False"):
        table("a.jpg,cat\nb.png,dog\nc.jpg,fox\n")
