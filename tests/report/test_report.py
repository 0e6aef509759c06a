"""Loader.trace_json() and Loader.report_html()."""

import collections
import html.parser
import json
import os
import time

import numpy as np
from remote_support import sealed, server  # noqa: F401
from support import raises

import infeed
from infeed import Feature, Loader


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.texts, self.open = [], set(), [], []
        self.feed(source)
        assert source.isascii() and self.open == []

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)
        if tag != "meta":
            self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.texts.append(data)


def traced(dataset, **options):
    loader = Loader(dataset, trace=True, **options)
    for _ in loader:
        pass
    return loader


def spans(loader):
    return [e for e in json.loads(loader.trace_json())["traceEvents"] if e["ph"] == "X"]


def test_the_trace_has_every_task_and_its_spans_nest(ids):
    loader = traced(ids(500).shuffle(50).map(lambda r: time.sleep(1e-4) or r).batch(10), threads=2)
    stats, events = loader.stats(), spans(loader)
    tasks = collections.Counter(e["name"] for e in events if e["cat"] == "task")
    assert tasks == {op.name: op.tasks for op in stats.ops if op.tasks}
    waited = sum(e["dur"] for e in events if e["cat"] == "wait") / 1e6
    assert abs(waited - stats.wait_seconds) < 1e-6 < waited

    ends = collections.defaultdict(list)
    for event in sorted(events, key=lambda e: (e["ts"], -e["dur"])):
        start, stack = round(event["ts"] * 1000), ends[event["tid"]]
        while stack and stack[-1] <= start:
            stack.pop()
        stack.append(start + round(event["dur"] * 1000))
        assert stack[-1] == min(stack)
    named = [
        e for e in json.loads(loader.trace_json())["traceEvents"] if e["name"] == "thread_name"
    ]
    assert {e["tid"] for e in named} == set(ends)
    assert {"training loop", "driver", "callback or I/O"} <= {e["args"]["name"] for e in named}


def test_the_trace_keeps_only_the_latest_spans():
    dataset = infeed.from_arrays({"id": np.arange(2200)})
    for _ in range(100):
        dataset = dataset.select("id")
    loader = traced(dataset.batch(1))
    text = loader.trace_json()
    assert text.count('"ph":"X"') == 200_000
    assert json.loads(text[: text.index("}") + 1] + "}")["otherData"]["dropped_events"] > 20_000
    assert "oldest spans were dropped" in loader.report_html()


def test_without_a_trace(ids):
    loader = Loader(ids(10))
    with raises("FailedPrecondition", "option `trace`"):
        loader.trace_json()
    list(loader)
    page = Page(loader.report_html())
    assert "Time per op" in page.texts and "Timeline" not in page.texts


def test_before_the_first_pass(ids):
    loader = Loader(ids(10), trace=True)
    assert spans(loader) == []
    assert "Nothing has run yet." in Page(loader.report_html()).texts


def test_the_report_shows_ops_and_lengths(write):
    path = write([{"ids": [1] * n} for n in (2, 2, 2, 5, 40)])
    dataset = infeed.read_tfrecord(path).parse_example({"ids": Feature("int64", shape=[-1])})
    for last in dataset.batch(2), dataset.pack(["ids"], 16, split=True):
        loader = traced(last)
        stats, page = loader.stats(), Page(loader.report_html())
        assert {stats.verdict.text, *(op.name for op in stats.ops)} <= set(page.texts)
        assert {"2 to 2: 3", "5 to 5: 1", "40 to 40: 1", "driver"} <= set(page.texts)
        assert f"'ids' into {stats.ops[-1].name}: 5 records, with a mean of 10.2" in page.texts


def test_hostile_names_stay_text(tmp_path):
    attack = "</script></title><img src=x onerror=alert(1)>\"'&amp;\x1b[2J\x9b\né\U0001f600"
    path = os.fsencode(tmp_path) + b"/" + attack.replace("/", "").encode() + b"\xff\xc2.jsonl"
    with open(path, "w") as file:
        file.write(json.dumps({attack: [1, 2]}) + "\n")
    scope = {"infeed": infeed, "path": os.fsdecode(path), "f": {attack: Feature("int64", [-1])}}
    exec(compile("ds = infeed.read_jsonl(path, f).batch(2)", attack + "\udcff", "exec"), scope)
    loader = traced(scope["ds"])

    page = Page(loader.report_html())
    assert not {"script", "img", "a", "link"} & set(page.tags)
    assert not {"src", "href", "onerror"} & page.attributes
    shown = attack.replace("\x1b", r"\x1b").replace("\x9b", r"\xc2\x9b").replace("\n", r"\x0a")
    assert any(text.startswith(f"'{shown}' into Batch") for text in page.texts)
    assert any(r"\xff\xc2.jsonl" in text for text in page.texts)
    assert all(line.isprintable() for line in str(loader.stats()).split("\n"))
    assert loader.trace_json().isascii()
    places = {e["args"]["made at"] for e in spans(loader) if "args" in e}
    assert places == {shown.rsplit("/")[-1] + r"\xff:1"}


def test_credentials_never_show(server):  # noqa: F811
    url = server.put("data", b"a\nb\n").replace("://", "://me:hunter2@") + "?sig=opensesame"
    loader = traced(infeed.read_lines(url).batch(2))
    stats = loader.stats()
    assert stats.ops[0].data == f"'{server.url}/data'"
    for text in str(stats), json.dumps(stats.as_dict()), loader.trace_json(), loader.report_html():
        assert "hunter2" not in text and "opensesame" not in text
