"""Finds the assistant's turns in a chat's text.

A template's `{% generation %}` blocks say where they are. Without those, a turn is what the
template wrote for an assistant's message, less the header that a prompt would have supplied.
Nothing is searched for in the text, so it does not matter what the messages say.
"""

import bisect
import dataclasses
import datetime
import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from infeed._chat_messages import Chat
from infeed._chat_template import ChatTemplate, Message, Piece, Rendering, Span
from infeed._error import Error, invalid

_MARK_IT = "Put {% generation %} and {% endgeneration %} around them in the template."
_SAMPLE_ROLES = ("user", "assistant") * 2
_SAMPLE_TEXTS = ("SampleAskOne", "SampleReplyOne", "SampleAskTwo", "SampleReplyTwo")
_FOREIGN = "SampleOfAnotherRole"


@dataclasses.dataclass(frozen=True)
class _Style:
    """What a template does with a sample chat.

    Attributes:
        header: What prompts a turn.
        opener: What it writes for the assistant before the reply.
        closes: Whether it writes an end for a turn that others follow, and for the last.
        overshoot: What it writes for the assistant after the end token, to open the user's turn.
    """

    header: str
    opener: str
    closes: tuple[bool, bool]
    overshoot: str


def _unknown(reason: str) -> Error:
    return invalid(f"The assistant's turns cannot be told from the rest, since {reason}")


def _skip_header(text: str, piece: Piece, header: str) -> int | None:
    """Where the piece's header ends, or None if it has none.

    A prompt may go on to open a block of reasoning that the turn lacks, so a header also counts up
    to any of its tags.
    """
    begin = piece.begin
    while text[begin].isspace():
        begin += 1
    header = header.lstrip()
    tags = [tag.start() for tag in re.finditer(r"[<\[]", header)]
    for size in len(header), len(header.rstrip()), *reversed(tags):
        if size and text.startswith(header[:size], begin, piece.end):
            return begin + size
    return None


class TurnFinder:
    """Renders chats with one template. It is immutable, so threads can share it."""

    def __init__(
        self,
        source: str,
        variables: Mapping[str, Any],
        date: datetime.date,
        special_tokens: Iterable[str],
        end_token: str | None,
    ) -> None:
        self._variables = variables
        self._writes_calls = "tool_calls" in source
        self._end_token = end_token
        tokens = sorted(special_tokens, key=len, reverse=True)
        self._special = re.compile(rf"\s*(?:{'|'.join(map(re.escape, tokens)) or '(?!)'})")
        self._style: _Style | None = None
        self._problem = ""  # Why there is no style.
        self._loses: set[type] = set()  # The types of content that do not reach the text.
        for in_captures in False, True:
            self.template = ChatTemplate(source, date, in_captures)
            self._study()
            if self._style or self.template.has_markers:
                break
        else:
            self.template = ChatTemplate(source, date)

    def _study(self) -> None:
        """Tries the template on a sample chat, in each form that it might insist on."""
        for form, system in itertools.product((str, list), (False, True)):
            pairs = [("system", "SampleRules")] * system
            messages = [
                {"role": role, "content": text if form is str else [{"type": "text", "text": text}]}
                for role, text in (*pairs, *zip(_SAMPLE_ROLES, _SAMPLE_TEXTS, strict=True))
            ]
            try:
                rendering = self.template.render(messages, self._variables)
                as_data = f"'text': '{_SAMPLE_TEXTS[-1]}'" in rendering.text
                if as_data or _SAMPLE_TEXTS[-1] not in rendering.text:
                    self._loses.add(form)
                elif not self._style:
                    self._style = self._style_of(messages, rendering)
            except Error as error:
                self._problem = self._problem or error.message

    def _style_of(self, messages: list[Message], rendering: Rendering) -> _Style:
        text = rendering.text
        spans = rendering.generated
        if not self.template.has_markers:
            spans = [(each.begin, each.end) for each in rendering.pieces if each.is_assistant]
        closes, opener, overshoot = [], "", ""
        for reply in _SAMPLE_TEXTS[1::2]:
            turns = [text[begin:end] for begin, end in spans if reply in text[begin:end]]
            if len(turns) != 1 or any(ask in turns[0] for ask in _SAMPLE_TEXTS[::2]):
                raise invalid("It does not write them in a loop, one message at a time.")
            before, _, after = turns[0].partition(reply)
            opener = opener or before
            following = text.partition(reply + after)[2].lstrip()
            if following.startswith(_SAMPLE_TEXTS[2]) and not self.template.has_markers:
                token = self._special.search(after)
                overshoot = after[token.end() if token else 0 :].rstrip()
            closes.append(bool(after.rstrip().removesuffix(overshoot).strip()))
        header = opener
        if "add_generation_prompt" in self.template.names and not self.template.has_markers:
            first = next(i for i, each in enumerate(rendering.pieces) if each.is_assistant)
            header = self._header(messages[:-3], self._variables, rendering, first)
        return _Style(header, opener, (closes[0], closes[1]), overshoot)

    def _header(
        self, before: list[Message], variables: Mapping[str, Any], whole: Rendering, index: int
    ) -> str:
        """What a prompt has after the messages `before` the piece of this index."""
        prompt = self.template.render(before, variables, prompt=True)
        if not prompt.pieces or index == 0:
            raise invalid("It writes nothing for a prompt.")
        # A template may write the header in its loop, with the last message.
        last = prompt.pieces[-1]
        if len(prompt.pieces) == index + 1:  # It wrote nothing else for that one.
            return prompt.text[last.begin :]
        shared = whole.text[whole.pieces[index - 1].begin : whole.pieces[index].begin]
        if prompt.text.startswith(shared, last.begin):
            return prompt.text[last.begin + len(shared) :]
        return prompt.text[last.end :]

    def render(self, chat: Chat) -> Rendering:
        """The chat's text."""
        for number, message in enumerate(chat.messages if len(self._loses) == 1 else ()):
            content = message.get("content")
            if content and type(content) in self._loses and message["role"] in _SAMPLE_ROLES:
                wanted = "a list of parts" if isinstance(content, str) else "a string"
                raise invalid(
                    f"The chat template would lose or garble the content of message {number}. "
                    f"It takes content as {wanted}."
                )
        rendering = self.template.render(chat.messages, {**self._variables, **chat.variables})
        for number in () if self._writes_calls else sorted(chat.learned):
            if chat.messages[number].get("tool_calls"):
                raise invalid(
                    f"The chat template does not write tool_calls, so those of message {number} "
                    "would be lost. Give a template= that does."
                )
        return rendering

    def find(self, chat: Chat) -> tuple[str, list[Span]]:
        """The chat's text, and the spans of the turns that are to be learned."""
        rendering = self.render(chat)
        if self.template.has_markers:
            spans = self._marked_turns(chat, rendering)
        elif self._style:
            spans = self._unmarked_turns(chat, rendering, self._style)
        else:
            problem = self._problem or "It leaves the replies out."
            raise _unknown(
                f"the template cannot be followed on a sample chat. {problem} {_MARK_IT}"
            )
        return self._with_ends(chat, rendering, spans)

    def _turns(self, chat: Chat, rendering: Rendering) -> list[tuple[list[int], int]]:
        """For each turn, the indices of its messages and that of its piece."""
        pieces = [i for i, each in enumerate(rendering.pieces) if each.is_assistant]
        turns = [[i] for i, each in enumerate(chat.messages) if each["role"] == "assistant"]
        count = len(turns)
        if count != len(pieces):  # Some templates join messages of one role.
            runs = itertools.groupby(enumerate(chat.messages), lambda its: its[1]["role"])
            turns = [[i for i, _ in run] for role, run in runs if role == "assistant"]
        if len(turns) != len(pieces):
            raise _unknown(f"the template wrote {len(pieces)} turns for its {count} messages.")
        for turn in turns:
            if len({i in chat.learned for i in turn}) > 1:
                raise _unknown(
                    f"the template joins messages {turn}, and only some are to be learned."
                )
        return list(zip(turns, pieces, strict=True))

    def _marked_turns(self, chat: Chat, rendering: Rendering) -> list[Span]:
        spans = rendering.generated
        replies = sum(each["role"] == "assistant" for each in chat.messages)
        if not self._style or all(self._style.closes):
            spans = [(begin, end) for begin, end in spans if begin < end]
        learns_all = len(chat.learned) == replies
        if learns_all and spans and sum(each.is_assistant for each in rendering.pieces) != replies:
            return spans  # The loop cannot be followed, so the blocks are all there is to go by.
        chosen = []
        ends = [end for _, end in spans]
        turns = self._turns(chat, rendering)
        limits = [rendering.pieces[piece].begin for _, piece in turns] + [len(rendering.text)]
        for (messages, _), (begin, end) in zip(turns, itertools.pairwise(limits), strict=True):
            if messages[0] not in chat.learned:
                continue
            inside = spans[bisect.bisect_right(ends, begin) : bisect.bisect_left(ends, end) + 1]
            own = [(max(a, begin), min(b, end)) for a, b in inside if a < end]
            if not own:
                raise _unknown(f"the template's generation blocks leave out message {messages[0]}.")
            chosen += own
        return spans if learns_all else chosen

    def _unmarked_turns(self, chat: Chat, rendering: Rendering, style: _Style) -> list[Span]:
        text, variables = rendering.text, {**self._variables, **chat.variables}
        turns = self._turns(chat, rendering)
        mixed = self._pieces_with_other_roles(chat, variables, len(turns))
        headers: dict[str, str] = {}  # By the role before, so that few prompts are rendered.
        spans = []
        for number, (messages, index) in enumerate(turns):
            first, piece = messages[0], rendering.pieces[index]
            if first not in chat.learned:
                continue
            role = chat.messages[first - 1]["role"] if first else ""
            if role not in headers:
                headers[role] = style.header
                if index and "add_generation_prompt" in self.template.names:
                    headers[role] = self._header(chat.messages[:first], variables, rendering, index)
            begin = _skip_header(text, piece, headers[role]) or _skip_header(
                text, piece, style.header
            )
            if (
                begin is None
                and headers[role].strip()
                and not self._is_bare(chat, first, text, piece)
            ):
                raise _unknown(
                    f"message {first} does not begin as a prompt ends, with {headers[role]!r}. "
                    f"{_MARK_IT}"
                )
            begin = piece.begin if begin is None else begin
            end = begin + len(text[begin : piece.end].rstrip().removesuffix(style.overshoot))
            if number in mixed:
                end = self._end_of_calls(chat, first, variables, text, (begin, end))
            elif piece is rendering.pieces[-1] and text[end:].strip() == variables.get("eos_token"):
                end = len(text.rstrip())
            spans.append((begin, end))
        return spans

    def _is_bare(self, chat: Chat, index: int, text: str, piece: Piece) -> bool:
        """Whether the message's piece is known to have no header."""
        content = chat.messages[index].get("content")
        reply = content.strip() if isinstance(content, str) else ""
        if reply and text[piece.begin : piece.end].lstrip().startswith(reply):
            return True
        return self._style is not None and not self._style.opener.strip()

    def _pieces_with_other_roles(
        self, chat: Chat, variables: Mapping[str, Any], turns: int
    ) -> set[int]:
        """The numbers of the turns in which the template also writes, say, a tool's answer."""
        known = ("system", *_SAMPLE_ROLES)
        if all(each["role"] in known and "tool_responses" not in each for each in chat.messages):
            return set()
        messages = [dict(each) for each in chat.messages]
        for each in messages:
            if each["role"] not in known:
                parts = isinstance(each.get("content"), list)
                each["content"] = [{"type": "text", "text": _FOREIGN}] if parts else _FOREIGN
            elif each.get("tool_responses"):
                each["tool_responses"] = [{"name": _FOREIGN, "response": _FOREIGN}]
        probe = self.template.render(messages, variables)
        pieces = [probe.text[each.begin : each.end] for each in probe.pieces if each.is_assistant]
        if len(pieces) != turns:
            raise _unknown(f"their number depends on what tools answer. {_MARK_IT}")
        return {number for number, piece in enumerate(pieces) if _FOREIGN in piece}

    def _end_of_calls(
        self, chat: Chat, index: int, variables: Mapping[str, Any], text: str, span: Span
    ) -> int:
        """Where the assistant stops, in a piece that goes on with the answers to its calls."""
        own = {key: value for key, value in chat.messages[index].items() if key != "tool_responses"}
        ask = {"role": "user", "content": _SAMPLE_TEXTS[0]}
        # Reasoning is often written only after the last question, so try it without as well.
        terse: Message = {key: own[key] for key in ("role", "content", "tool_calls") if key in own}
        for message in own, terse:
            alone = self.template.render([ask, message], variables)
            if self._style and alone.pieces and alone.pieces[-1].is_assistant:
                piece = alone.pieces[-1]
                begin = _skip_header(alone.text, piece, self._style.header) or piece.begin
                calls = alone.text[begin : piece.end].rstrip()
                if calls and text.startswith(calls, *span):
                    return span[0] + len(calls)
        raise _unknown(f"the template writes a tool's answer amid message {index}. {_MARK_IT}")

    def _with_ends(
        self, chat: Chat, rendering: Rendering, spans: list[Span]
    ) -> tuple[str, list[Span]]:
        """Where the template writes no end into a turn, the special token after it is its end."""
        text = rendering.text
        if not self._style or all(self._style.closes):
            return text, spans
        ended = []
        for number, (begin, end) in enumerate(spans, 1):
            is_last = number == len(spans) and len(chat.messages) - 1 in chat.learned
            if self._style.closes[is_last]:
                pass
            elif token := self._special.match(text, end):
                end = token.end()
            elif is_last and self._end_token and not text[end:].strip():
                text += self._end_token
                end = len(text)
            else:
                advice = "Give end_token= the token at which the model is to stop."
                raise invalid(
                    "The chat template ends an assistant's turn with no special token, so a model "
                    "would not learn to stop. "
                    + (advice if is_last and not text[end:].strip() else "Add one to the template.")
                )
            ended.append((begin, end))
        return text, ended
