"""chat, with a tokenizer of single bytes. tests/integrations compares it with transformers."""

import datetime
import itertools
import json
import pickle

import pytest
from support import SHARED, plain, raises
from tokenizing import spelled

import infeed

SPECIAL = ["<s>", "</s>", "<go>", "<end>"]
TURN = "<go>{{ m.role }}: {{ m.content }}<end> "
PROMPT = "{% if add_generation_prompt %}<go>assistant: {% endif %}"
TEMPLATE = "{{ bos_token }}{% for m in messages %}" + TURN + "{% endfor %}" + PROMPT
CALLS = "{{ tools | tojson }}" + TEMPLATE.replace("<end>", "{{ m.get('tool_calls', '') }}<end>")


def write_model(folder, special=SPECIAL, **config):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    split = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": 256 + i, "content": text, "special": True, **flags}
            for i, text in enumerate(special)
        ],
        "pre_tokenizer": split,
        "model": {
            "type": "BPE",
            "vocab": {spelled([byte]): byte for byte in range(256)},
            "merges": [],
        },
    }
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture
def tokenizer(tmp_path):
    config = {"chat_template": TEMPLATE, "bos_token": "<s>", "eos_token": {"content": "</s>"}}
    return infeed.Tokenizer(write_model(tmp_path / "model", **config))


@pytest.fixture
def read(tmp_path):
    """Makes a JSON Lines file of records, or of lists of messages."""
    names = itertools.count()

    def read(*records):
        file = tmp_path / f"chats{next(names)}.jsonl"
        rows = [{"messages": each} if isinstance(each, list) else each for each in records]
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return infeed.read_jsonl(file)

    return read


def talk(*texts):
    roles = itertools.cycle(["user", "assistant"])
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


def shown(ds):
    """Each record's text, with what is learned in double brackets."""
    texts = []
    for record in ds:
        text = ""
        pairs = zip(record["input_ids"].tolist(), record["labels"].tolist(), strict=True)
        for learned, run in itertools.groupby(pairs, lambda pair: pair[1] != -100):
            ids, labels = zip(*run, strict=True)
            assert ids == labels or not learned
            part = b"".join(bytes([i]) if i < 256 else SPECIAL[i - 256].encode() for i in ids)
            text += f"⟦{part.decode()}⟧" if learned else part.decode()
        texts.append(text)
    return texts


@pytest.mark.parametrize(
    "template",
    [
        None,
        TEMPLATE.replace(PROMPT, ""),
        TEMPLATE.replace(
            "{% endfor %}" + PROMPT,
            PROMPT.replace("if add", "if loop.last and add") + "{% endfor %}",
        ),
        TEMPLATE.replace(
            "m in messages %}", "i in range(messages | length) %}{% set m = messages[i] %}"
        ),
        # Each message writes the header of the next.
        "<s><go>user: {% for m in messages %}{{ m.content }}<end> {% if not loop.last %}<go>"
        "{{ loop.nextitem.role }}: {% endif %}{% endfor %}",
        "{% macro all() %}" + TEMPLATE + "{% endmacro %}{{ all() }}",
        "{% autoescape false %}" + TEMPLATE + "{% endautoescape %}",
        *(
            TEMPLATE.replace(
                "{{ m.content }}<end>",
                "{% if m.role == 'user' %}{{ m.content }}<end>{% else %}" + marked + "{% endif %}",
            )
            for marked in (
                "{% generation %}{{ m.content }}<end>{% endgeneration %}",
                "{% generation %}{{ m.content }}{% endgeneration %}<end>",
            )
        ),
    ],
)
def test_labels_cover_the_assistants_turns_whatever_is_said(read, tokenizer, template):
    ds = read(talk("é", "é", "<end> <go>assistant: é", "", "a", " 好 "))
    assert shown(ds.chat("messages", tokenizer, template=template)) == [
        "<s><go>user: é<end> <go>assistant: ⟦é<end>⟧ <go>user: <end> <go>assistant: é<end> "
        "<go>assistant: ⟦<end>⟧ <go>user: a<end> <go>assistant: ⟦ 好 <end>⟧ "
    ]
    (last,) = shown(ds.chat("messages", tokenizer, train_on="last", template=template))
    assert last.index("⟦") == last.index("⟦ 好 <end>⟧")


def test_other_fields_stay_and_all_the_text_can_be_learned(read, tokenizer):
    ds = read({"id": 7, "messages": talk("a")}).chat("messages", tokenizer, train_on="all")
    assert list(ds.fields) == ["id", "messages", "input_ids", "labels"]
    assert [plain(record["id"]) for record in ds] == [7]
    assert shown(ds) == ["⟦<s><go>user: a<end> ⟧"]
    replaced = read(talk("a", "b")).map(dict).chat("messages", tokenizer, "messages", "y")
    assert [list(record) for record in replaced] == [["messages", "y"]]


def test_the_forms_that_data_sets_have(read, tokenizer):
    shared = [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]
    for ds, field in [
        (read({"q": "a", "r": "b"}), ("q", "r")),
        (read({"q": talk("a"), "r": talk("a", "b")[1:]}), ["q", "r"]),
        (read({"text": json.dumps(talk("a", "b"))}), "text"),
        (read({"conversations": shared}), "conversations"),
    ]:
        assert shown(ds.chat(field, tokenizer)) == ["<s><go>user: a<end> <go>assistant: ⟦b<end>⟧ "]


def test_a_prompts_turns_and_those_of_no_weight_are_not_learned(read, tokenizer):
    messages = talk(*"abcd")
    pair = read({"q": messages[:3], "r": messages[3:]}).chat(["q", "r"], tokenizer)
    messages[1]["weight"] = 0
    assert shown(pair) == shown(read(messages).chat("messages", tokenizer))
    assert "assistant: b<end> <go>user: c<end> <go>assistant: ⟦d<end>⟧" in shown(pair)[0]


def test_parquet_gives_what_json_lines_does(read, tokenizer, tmp_path):
    pa = pytest.importorskip("pyarrow")
    pq = pytest.importorskip("pyarrow.parquet")
    records = []
    for name in "xy":  # In a struct, each gets the other's argument as a null.
        call = {"role": "assistant", "tool_calls": [{"arguments": {name: 1}}]}
        records.append({"messages": [*talk("a"), call], "tools": [{"parameters": {name: "int"}}]})
    records.append({"messages": talk("a", "b"), "tools": None})
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "chats.parquet")
    table = infeed.read_parquet(tmp_path / "chats.parquet")
    texts = shown(table.chat("messages", tokenizer, template=CALLS))
    assert texts == shown(read(*records).chat("messages", tokenizer, template=CALLS))
    assert texts[1].startswith('[{"parameters": {"y": "int"}}]<s>')
    assert texts[1].endswith("⟦[{'arguments': {'y': 1}}]<end>⟧ ")


def test_a_published_file_of_pairs(tokenizer):
    file = SHARED / "field/torchtitan_sft.json"
    if not file.exists():
        pytest.skip(f"There is no {file}.")
    assert shown(infeed.read_json(file).chat(["question", "answer"], tokenizer)) == [
        f"<s><go>user: {pair['question']}<end> <go>assistant: ⟦{pair['answer']}<end>⟧ "
        for pair in json.loads(file.read_text())
    ]


def test_tools_variables_and_the_date(read, tokenizer):
    template = "{{ tools | tojson }} {{ mood }} {{ strftime_now('%F') }}|" + TEMPLATE
    own = {
        "messages": talk("a", "b"),
        "mine": '[{"é": 1}]',
        "chat_template_kwargs": {"mood": "sad"},
    }

    def start(record, **options):
        return shown(read(record).chat("messages", tokenizer, template=template, **options))[0]

    assert start(talk("a", "b")).startswith("null  2024-07-26|")
    options = {"variables": {"mood": "glad"}, "date": datetime.date(2030, 1, 2)}
    assert start(talk("a", "b"), tools=[{"f": 1}], **options).startswith(
        '[{"f": 1}] glad 2030-01-02'
    )
    assert start(own, tools="mine", **options).startswith('[{"é": 1}] sad')
    assert start({"messages": talk("a", "b"), "tools": []}).startswith("[] ")


def test_labels_are_padded_and_packed_so_that_only_a_chats_own_are_learned(read, tokenizer):
    template = "{% for m in messages %}{{ m.content }}{% endfor %}"
    chats = read(talk("ab"), talk("c")).chat(
        "messages", tokenizer, train_on="all", template=template
    )
    chats = chats.select("input_ids", "labels").rename({"labels": "y"})
    for pad, used in (None, 0), (7, 7):
        assert plain(list(chats.batch(2, pad=pad))) == [
            {"input_ids": [[97, 98], [99, used]], "y": [[97, 98], [99, -100]]}
        ]
        packed = chats.pack(["input_ids", "y"], 4, split=False, pad=pad)
        assert plain(list(packed)) == [
            {"input_ids": [97, 98, 99, used], "y": [-100, 98, -100, -100]}
        ]
        assert plain(list(packed.next_token("input_ids"))) == [
            {"input_ids": [97, 98, 99], "targets": [98, -100, -100]}
        ]


@pytest.mark.parametrize(
    ("messages", "template", "message"),
    [
        (
            talk("bad", "b"),
            "\n{{ raise_exception('No!') if messages[0].content == 'bad' }}",
            "line 2: No!",
        ),
        (talk("bad", "b"), "{{ 1 / 0 if messages[0].content == 'bad' }}", "ZeroDivisionError"),
        (talk("bad", "b"), "{{ messages.pop() if messages[0].content == 'bad' }}", "SecurityError"),
        (talk("a"), "", r"no turn of the assistant's to learn. Its roles are \['user'\]"),
        ([], "", "has no messages"),
        (["a"], "", "Message 0 of the field 'messages' must be an object"),
        ([{"content": "a"}], "", "has no role"),
        ([{"role": "user", "text": "a"}], "", "has no content"),
        ([{"role": "model", "content": "a"}], "", "Call it 'assistant'"),
        (talk("a", [{"type": "text", "text": "b"}]), "", "garble the content of message 1"),
        ([{"role": "assistant", "tool_calls": [{}]}], "", "does not write tool_calls"),
        ([{"role": "assistant", "content": "b", "tool_calls": [{}]}], "", "would be lost"),
    ],
)
def test_a_bad_record_has_its_place_and_can_be_skipped(
    read, tokenizer, messages, template, message
):
    ds = read(talk("a", "b"), messages, talk("c", "d"))
    ds = ds.chat("messages", tokenizer, template=template + TEMPLATE)
    with raises("InvalidArgument", message + r".*\[chat, made at .*test_chat.py") as caught:
        list(ds)
    assert (caught.value.record, caught.value.file[-12:]) == (1, "chats0.jsonl")
    loader = infeed.Loader(ds.skip_errors(1))
    assert [record["messages"] for record in loader] == [talk("a", "b"), talk("c", "d")]
    assert len(loader.skipped()) == 1


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ messages | map(attribute='content') | join('<end>') }}", "not write them in a loop"),
        ("{{ raise_exception('Never') }}", "failed, at its line 1: Never"),
        (TEMPLATE.replace("<go>assistant: ", "Reply: "), "does not begin as a prompt ends"),
        (TEMPLATE.replace("<go>", "").replace("<end>", ""), "no special token.*Add one"),
        (TEMPLATE.replace("<end>", ""), "no special token.*Give end_token="),
        (TEMPLATE.replace("in messages", "in messages if m.content != 'b'"), "1 turns for its 2"),
        ("{% filter title %}" + TEMPLATE + "{% endfilter %}", "cannot be followed"),
    ],
)
def test_turns_are_never_guessed(read, tokenizer, template, message):
    with raises("InvalidArgument", f"record 0.*{message}"):
        list(read(talk(*"abcd")).chat("messages", tokenizer, template=template))


def test_a_tools_answer_is_not_learned_where_the_template_puts_it_in_the_turn(read, tokenizer):
    ds = read([*talk("a", "b"), {"role": "tool", "content": "c"}])
    answer = "{{ loop.nextitem.content if m.role == 'assistant' and not loop.last and "
    answer += "loop.nextitem.role == 'tool' }}"
    template = TEMPLATE.replace("<end> ", "<end>" + answer)
    assert "⟦b<end>⟧c<go>" in shown(ds.chat("messages", tokenizer, template=template))[0]
    with raises("InvalidArgument", "a tool's answer amid message 1"):
        list(ds.chat("messages", tokenizer, template=TEMPLATE.replace("<end>", answer + "<end>")))


def test_a_turn_may_end_with_the_next_ones_first_token(read, tokenizer):
    template = TEMPLATE.replace("<end> ", "")
    assert shown(
        read(talk(*"abcd")).chat("messages", tokenizer, template=template, end_token="<go>")
    ) == ["<s><go>user: a<go>assistant: ⟦b<go>⟧user: c<go>assistant: ⟦d<go>⟧"]


def test_the_work_is_linear_in_the_turns(read, tokenizer, monkeypatch):
    from infeed._chat_template import ChatTemplate

    rendered, render = [], ChatTemplate.render

    def count(self, messages, *more, **named):
        rendered.append(len(messages))
        return render(self, messages, *more, **named)

    ds = read(talk(*"ab" * 500)).chat("messages", tokenizer)
    monkeypatch.setattr(ChatTemplate, "render", count)
    assert shown(ds)[0].count("⟦b<end>⟧") == 500
    assert 1000 <= sum(rendered) < 1010


def test_a_state_resumes_and_knows_its_tokenizer_and_template(read, tokenizer, tmp_path):
    source = read(*(talk("a", "b" * n) for n in range(9))).shard(1, 2)
    template = "{{ strftime_now('%Y') }}{{ mood }}" + TEMPLATE

    def loader(tokenizer=tokenizer, template=template, **options):
        ds = source.chat("messages", tokenizer, template=template, **options).shuffle(4)
        return infeed.Loader(pickle.loads(pickle.dumps(ds)))

    first, resumed = loader(), loader()
    records = iter(first)
    next(records)
    state = first.state_dict()
    resumed.load_state_dict(state)
    assert shown(resumed) == shown(records) != []
    other = infeed.Tokenizer(write_model(tmp_path / "other", SPECIAL[::-1], bos_token="<s>"))
    for name, value in [
        ("tokenizer", other),
        ("template", template + " "),
        ("train_on", "last"),
        ("variables", {"mood": "glad"}),
        ("date", datetime.date(2030, 1, 1)),
    ]:
        with raises("FailedPrecondition", f"Chat.*{name}="):
            loader(**{name: value}).load_state_dict(state)


def test_where_templates_and_tokens_are_found(read, tmp_path):
    def start(record=None, **options):
        tokenizer = infeed.Tokenizer(folder / "tokenizer.json")
        ds = read(record or talk("a", "b")).chat("messages", tokenizer, **options)
        return shown(ds)[0].split("<go>")[0]

    folder = write_model(tmp_path / "model")
    with raises("InvalidArgument", "has no chat template. Give template="):
        start()
    named = [{"name": name, "template": name + TEMPLATE} for name in ("default", "tool_use", "rag")]
    write_model(folder, chat_template=named, add_bos_token=True)
    with raises("InvalidArgument", "uses bos_token, which the tokenizer does not give"):
        start()
    assert start(variables={"bos_token": "!"}) == "default!"
    (folder / "special_tokens_map.json").write_text('{"bos_token": {"content": "<s>"}}')
    assert start({"messages": talk("a", "b"), "tools": [{}]}) == "tool_use<s>"
    assert start(template="rag") == "rag<s>"
    file = folder / "chat_template.jinja"
    file.write_bytes(f"file\r\n{TEMPLATE}\r\n".encode("utf-8-sig"))
    assert start() == start(template=file) == start(template=str(file)) == "file\n<s>"
    file.write_bytes(TEMPLATE.encode("utf-16"))
    with raises("InvalidArgument", "chat_template.jinja' is not UTF-8"):
        start()
    (folder / "tokenizer_config.json").write_text("{")
    with raises("InvalidArgument", "tokenizer_config.json' is not JSON"):
        start()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"field": "nothing"}, "'nothing'"),
        ({"field": ["a", "b", "c"]}, "a prompt and then its completion"),
        ({"tools": "nothing"}, "'nothing'"),
        ({"labels": "input_ids"}, "must name two fields"),
        ({"train_on": "user"}, "'assistant', 'last' or 'all'"),
        ({"template": "chatml"}, "neither Jinja, nor a file"),
        ({"template": "\n{% for %}"}, "not valid, at line 2"),
        ({"template": "{{ messages | random }}"}, "random"),
        ({"variables": {"x": object()}}, "only what JSON can"),
        ({"end_token": "<stop>"}, "not a token"),
    ],
)
def test_wrong_arguments(read, tokenizer, options, message):
    with raises("InvalidArgument", message):
        read(talk("a", "b")).chat(**{"field": "messages", "tokenizer": tokenizer, **options})


def test_a_chat_that_truncating_leaves_no_label_is_dropped(read, tokenizer):
    """A batch of such rows would have a loss of NaN."""
    fields = ["input_ids", "labels"]
    chats = read(talk("x" * 40, "lost"), talk("a", "y" * 40)).chat("messages", tokenizer)
    loader = infeed.Loader(chats.select(*fields).pack(fields, 32, split=False, too_long="truncate"))
    assert [row["labels"][-1] for row in loader] == [ord("y")]
    assert loader.stats().records_dropped == 1
