"""`chat` on every template that the trl package ships, against transformers.

Each template gets five chats: one turn, repeated words, a system message, reasoning and tool calls.
Every chat that is not refused must have the tokens that transformers gives. A template with no
markers is compared with trl's copy that has them, if that gives the same text.

Run it with -s for the counts of chats. For the 220 templates of trl 1.21.0 they are:

                                                           125 marked  stripped  95 unmarked
    The mask of transformers                                      591       236          148
    That mask, but for white space                                          284          158
    The markers also take in some of the prompt's header                     66           21
    The markers leave out the assistant's reasoning                           4
    No mask to compare; only the assistant's words learned                                63
    The template raises, in transformers too                       10        10           14
    Refused: the template would drop a tool call                   24        24           21
    Refused: the last turn has no end token (GLM)                                         50
    Refused: a turn does not begin as its prompt ends                         1
"""

import collections
import datetime
import importlib.metadata
import itertools
import re
from pathlib import Path

import pytest
import transformers
from transformers.utils import chat_template_utils

import infeed

FOLDER = Path(importlib.metadata.distribution("trl").locate_file("trl/chat_templates"))
TEMPLATES = {file.stem: file.read_text() for file in sorted(FOLDER.glob("*.jinja"))}
MARKER = re.compile(r"(\{%[-+]?) *(end)?generation *([-+]?%\})")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DATE = datetime.datetime(2025, 3, 4)
WEATHER = {
    "name": "weather",
    "description": "Tells the weather.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string", "description": "Where."}},
        "required": ["city"],
    },
}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(city, name):
    function = {"name": "weather", "arguments": {"city": city}}
    return say("assistant", "", tool_calls=[{"id": name, "type": "function", "function": function}])


def answer(content, name):
    return say("tool", content, name="weather", tool_call_id=name)


# What must be learned has the word "yes", and what must not has "no". "Echo" is said by both.
CHATS = {
    "one turn": [say("user", "no0"), say("assistant", "yes0 是 🙂")],
    "echoes": [
        *(say(role, "Echo.") for role in ("user", "assistant", "user")),
        say("assistant", "yes0\n\nyes1"),
        say("user", "no0"),
        say("assistant", "Echo."),
    ],
    "system": [say("system", "no0"), say("user", "no1"), say("assistant", "yes0")],
    "reasoning": [
        say("user", "no0"),
        say("assistant", "yes0", reasoning_content="Hm."),
        say("user", "no1"),
        say("assistant", "yes1", reasoning_content="Hm, hm."),
    ],
    "tools": [
        say("user", "no0"),
        call("Oslo", "call00001"),
        answer("no1", "call00001"),
        call("Rome", "call00002"),
        answer("no2", "call00002"),
        say("assistant", "yes0"),
    ],
}


@pytest.fixture(scope="module")
def tokenizers(model_folder):
    """One with the tags of all templates as special tokens, for transformers and for infeed."""
    theirs = transformers.AutoTokenizer.from_pretrained(model_folder(MODEL))
    tags = re.findall(r"<[\w/|｜▁]{2,40}>|\[/?[A-Z_]{4,}\]", "".join(TEMPLATES.values()))  # noqa: RUF001
    theirs.add_special_tokens({"bos_token": "<s>", "eos_token": "</s>"})
    theirs.add_tokens(sorted(set(tags)), special_tokens=True)
    return theirs, infeed.Tokenizer(theirs)


def records_for(name):
    """Models that see images take only lists of parts."""
    parts = re.fullmatch(r"(idefics\d|llava_next|smolvlm)(_training)?", name)
    for key, messages in CHATS.items():
        if parts:
            messages = [
                {**m, "content": [{"type": "text", "text": m["content"]}]} for m in messages
            ]
        tools = [{"type": "function", "function": WEATHER}] if key == "tools" else None
        yield {"messages": messages, "tools": tools}


def with_transformers(tokenizer, template, record):
    """The ids and the mask, or None if the template rejects the chat."""
    try:
        result = tokenizer.apply_chat_template(
            record["messages"],
            tools=record["tools"],
            chat_template=template,
            return_assistant_tokens_mask=bool(MARKER.search(template)),
        )
    except Exception:
        return None
    return result["input_ids"], result.get("assistant_masks")


def with_infeed(tokenizer, template, records, **options):
    """For each record, the ids and the mask, or else the error's message."""
    numbered = [{"number": number, **record} for number, record in enumerate(records)]
    fields = {"number": "int64", "messages": "json", "tools": "json"}
    ds = infeed.from_iterable(lambda: numbered, fields=fields)
    ds = ds.chat("messages", tokenizer, template=template, date=DATE, **options)
    loader = infeed.Loader(ds.skip_errors(len(records)), threads=1)
    rows = {
        int(row["number"]): (row["input_ids"].tolist(), (row["labels"] >= 0).astype(int).tolist())
        for row in loader
    }
    errors = iter(loader.skipped())
    return [rows.get(number) or str(next(errors).error) for number in range(len(records))]


def turns(tokenizer, ids, mask):
    """The text, with each run of learned tokens in double brackets."""
    runs = itertools.groupby(zip(ids, mask, strict=True), lambda pair: pair[1])
    texts = [(learned, tokenizer.decode([token for token, _ in run])) for learned, run in runs]
    return "".join(f"⟦{text}⟧" if learned else text for learned, text in texts)


def check_words(text):
    """Without any mask to go by: the assistant's words are learned, and nobody else's."""
    learned = re.findall("(?s)⟦(.*?)⟧", text)
    assert not re.search(r"no\d|Tells the weather", "".join(learned))
    assert not re.search(r"yes\d|Oslo|Rome", re.sub("(?s)⟦.*?⟧", "", text))
    echoes = [
        text.count("⟦", 0, at.start()) > text.count("⟧", 0, at.start())
        for at in re.finditer("Echo", text)
    ]
    assert echoes in ([], [False, True, False, True])
    assert all(re.search(r"[>\]]\s*$", turn) for turn in learned), "A turn has no end token."


def compare(tokenizer, ids, ours, theirs):
    """How a mask that was found without markers differs from one that they gave."""
    if ours == theirs:
        return "same mask"
    solid = [i for i, token in enumerate(ids) if tokenizer.decode([token]).strip()]
    ours, theirs = ([mask[i] for i in solid] for mask in (ours, theirs))
    if ours == theirs:
        return "same but for white space"

    def ends(mask):
        return [i for i, pair in enumerate(itertools.pairwise([*mask, 0])) if pair == (1, 0)]

    assert ends(ours) == ends(theirs)
    extra = tokenizer.decode([ids[i] for i, a, b in zip(solid, ours, theirs, strict=True) if a > b])
    if extra:
        assert re.fullmatch(r"(<think>Hm(, hm)?\.</think>)+", extra)
        return "the markers leave out the assistant's reasoning"
    return "the markers take in some of the prompt's header"


DROPS_CALLS = "refused: it would drop the tool calls"
UNENDED = "refused: the last turn has no end token"
HEADLESS = "refused: a turn does not begin as its prompt ends"
REASONS = {
    "does not write tool_calls": DROPS_CALLS,
    "Give end_token=": UNENDED,
    "does not begin as a prompt ends": HEADLESS,
}


def judge(tokenizer, got, wanted, exact):
    if wanted is None:
        assert "The chat template failed" in got
        return "the template raises, in both"
    if isinstance(got, str):
        (reason,) = (reason for words, reason in REASONS.items() if words in got)
        return reason
    (ids, mask), (their_ids, their_mask) = got, wanted
    assert ids == their_ids
    check_words(turns(tokenizer, ids, mask))
    assert mask == their_mask or not exact
    return (
        compare(tokenizer, ids, mask, their_mask) if their_mask else "same text, no mask to go by"
    )


def test_every_template(tokenizers, monkeypatch):
    theirs, ours = tokenizers
    monkeypatch.setattr(chat_template_utils, "datetime", type("", (), {"now": lambda: DATE}))
    records = {name: list(records_for(name)) for name in TEMPLATES}
    wanted = {
        name: [with_transformers(theirs, template, record) for record in records[name]]
        for name, template in TEMPLATES.items()
    }
    outcomes = collections.defaultdict(list)

    def run(group, name, template, results, **options):
        found = with_infeed(ours, template, records[name], **options)
        for chat, got, result in zip(CHATS, found, results, strict=True):
            try:
                outcomes[group, judge(theirs, got, result, group == "marked")].append(name)
            except (AssertionError, ValueError) as error:
                text = got if isinstance(got, str) else turns(theirs, *got)
                error.add_note(f"{group}, {name}, {chat}: {text}")
                raise

    for name, template in TEMPLATES.items():
        if MARKER.search(template):
            run("marked", name, template, wanted[name])
            run("stripped", name, MARKER.sub(r"\1 \2with \3", template), wanted[name])
            continue
        # trl's copy with markers gives a mask, where it gives the same text.
        copies = wanted.get(f"{name}_training", wanted[name])
        pairs = zip(wanted[name], copies, strict=True)
        run("unmarked", name, template, [b if a and b and a[0] == b[0] else a for a, b in pairs])

    for (group, outcome), names in sorted(outcomes.items()):
        print(f"{group:9} {len(names):4} chats of {len(set(names)):3} templates: {outcome}")
    refused = {key: set(names) for key, names in outcomes.items() if key[1].startswith("refused")}
    assert {key: names for key, names in refused.items() if key[1] != DROPS_CALLS} == {
        ("unmarked", UNENDED): {n for n in TEMPLATES if re.fullmatch("glm(?!.*training).*", n)},
        ("stripped", HEADLESS): {"deepseekv3_training"},
    }
    assert len(outcomes["marked", "same mask"]) > 550


@pytest.mark.parametrize("name", ["glm4moe", "glm5_3"])
def test_an_end_token_completes_a_template_that_has_none(tokenizers, name):
    theirs, ours = tokenizers
    records = list(records_for(name))
    wanted = [with_transformers(theirs, TEMPLATES[f"{name}_training"], each) for each in records]
    assert with_infeed(ours, TEMPLATES[name], records, end_token="<|user|>") == wanted


def test_a_models_files_give_what_its_tokenizer_does(model_folder, tmp_path):
    theirs = transformers.AutoTokenizer.from_pretrained(model_folder(MODEL))
    record = {"messages": CHATS["echoes"], "tools": None}
    ids, _ = with_transformers(theirs, theirs.chat_template, record)
    theirs.save_pretrained(tmp_path)
    for source in theirs, tmp_path, model_folder(MODEL) / "tokenizer.json":
        (got,) = with_infeed(infeed.Tokenizer(source), None, [record])
        assert got[0] == ids
        assert re.findall("(?s)⟦(.*?)⟧", turns(theirs, *got)) == [
            f"{reply}<|im_end|>" for reply in ("Echo.", "yes0\n\nyes1", "Echo.")
        ]
