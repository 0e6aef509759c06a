"""Tables that were written with no quoting, and whose text has quotes."""

import csv

import pytest
from support import column, raises

import infeed
from infeed import Feature

ADVICE = "quoting=False, and otherwise quoting=True"
FEATURES = {"text": Feature("str")}


def unquoted(path, count, odd, separator="\t"):
    """Writes that many rows, with the texts that `odd` has for some, and returns all texts."""
    texts = [odd.get(i, f"Sentence {i}") for i in range(count)]
    rows = [("id", "text", "label"), *((str(i), text, "x") for i, text in enumerate(texts))]
    path.write_text("".join(separator.join(row) + "\n" for row in rows))
    return texts


def texts_of(ds):
    return [text for batch in ds.batch(4096) for text in batch["text"]]


ODD = {
    "two stray quotes": {20: '"It began', 150: 'and it ended"'},
    "in adjacent rows": {20: '"It began', 21: 'and it ended"'},
    "speech": {20: '"Hello"', 30: '"No" she said'},
    "never closed": {20: '"Hello"', 199: '"It began'},
    "around and inside": {20: '"Hello"', 30: 'She said "no"'},
}


@pytest.mark.parametrize("features", [None, FEATURES])
@pytest.mark.parametrize("separator", "\t|;")
@pytest.mark.parametrize("way", ODD)
def test_quotes_that_may_be_text_are_refused_at_once(tmp_path, way, separator, features):
    texts = unquoted(tmp_path / "t", 200, ODD[way], separator)
    with raises("InvalidArgument", rf"Line \d+, column 2: .*{ADVICE}"):
        infeed.read_csv(tmp_path / "t", features)
    assert texts_of(infeed.read_csv(tmp_path / "t", features, quoting=False)) == texts


@pytest.mark.parametrize(
    ("way", "separator"),
    [("two stray quotes", "\t"), ("two stray quotes", ","), ("speech", "\t")],
)
def test_skip_errors_does_not_hide_late_ones(tmp_path, way, separator):
    odd = {10_000 + row: text for row, text in ODD[way].items()}
    unquoted(tmp_path / "t", 10_200, odd, separator)
    ds = infeed.read_csv(tmp_path / "t").skip_errors(100)
    with raises("FailedPrecondition", rf"Line 100[23]2, column 2: .*{ADVICE}"):
        texts_of(ds)


def test_nor_rows_within_a_row_that_has_another_fault(tmp_path):
    good = "a\tb\tc\n" + "1\tx\ty\n" * 10_000
    (tmp_path / "t").write_text(good + 'oops\t"x\ty\n2\tx\ty\n3\tx\ty"\n')
    with raises("FailedPrecondition", f"joins 3 lines.*{ADVICE}"):
        list(infeed.read_csv(tmp_path / "t").skip_errors(1).batch(4096))


def test_commas_in_text_alone_need_many_lines(tmp_path):
    (tmp_path / "few").write_text('a,b\nx,"Dear Ada\nwell, then"\n')
    assert column(infeed.read_csv(tmp_path / "few"), "b") == ["Dear Ada\nwell, then"]
    (tmp_path / "many").write_text('a,b\nx,"It began\n' + "y,z\n" * 6 + 'x,and ended"\n')
    with raises("InvalidArgument", f"joins 8 lines.*{ADVICE}"):
        infeed.read_csv(tmp_path / "many")


def test_quoting_can_be_insisted_on(tmp_path):
    unquoted(tmp_path / "t", 200, ODD["two stray quotes"])
    assert len(texts_of(infeed.read_csv(tmp_path / "t", quoting=True))) == 70


@pytest.mark.parametrize("separator", "\t|;,")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_file_that_is_quoted_needs_no_option(tmp_path, separator, quoting):
    texts = ['"No" she said', f"two\nlines{separator} of it", "a\nb\n" * 9, f"x{separator}y"]
    with open(tmp_path / "t", "w", newline="") as file:
        writer = csv.writer(file, delimiter=separator, quoting=quoting)
        writer.writerows([("id", "text"), *enumerate(texts)])
        file.write(f'4{separator}"cut')
    assert column(infeed.read_csv(tmp_path / "t").skip_errors(1), "text") == texts


def test_one_cell_that_needs_its_quotes_does_not_excuse_swallowed_rows(tmp_path):
    texts = {3: '"He said ""hi"""', 20: '"opens', 150: 'ends"'}
    rows = [f"{i}\t{texts.get(i, 'text')}\n" for i in range(200)]
    (path := tmp_path / "a.tsv").write_text("id\ttext\n" + "".join(rows))
    with pytest.raises(infeed.Error, match=r"joins 131 lines.*quoting=False"):
        list(infeed.read_csv(path))
