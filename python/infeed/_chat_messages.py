"""Makes a chat of a record's fields, in the forms that data sets have."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

from infeed._error import invalid

_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}
_ASSISTANT_ALIASES = frozenset({"gpt", "model", "bot", "ai", "chatbot", "assistant"})
_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
VARIABLES_FIELD = "chat_template_kwargs"


@dataclasses.dataclass
class Chat:
    """A conversation.

    Attributes:
        variables: For the template, beside the messages.
        learned: The indices of the assistant's messages that are to be learned.
    """

    messages: list[dict[str, Any]]
    variables: dict[str, Any]
    learned: set[int]


@dataclasses.dataclass(frozen=True)
class ChatReader:
    """Which fields hold what.

    Attributes:
        fields: That of the messages, or those of a prompt and its completion.
        tools: That of the tools, which a record may lack.
        drops_nulls: A null at any depth stands for a missing key, as in a Parquet struct.
    """

    fields: Sequence[str]
    tools: str | None
    train_on: str
    drops_nulls: bool

    def read(self, record: Mapping[str, Any]) -> Chat:
        """The record's chat. It is an error if that has nothing to learn."""
        messages: list[dict[str, Any]] = []
        for name, role in zip(self.fields, ("user", "assistant"), strict=False):
            start, value = len(messages), _decoded(name, record[name])
            if isinstance(value, str) and len(self.fields) == 2:
                messages.append({"role": role, "content": value})
                continue
            wanted = "a list of messages" if len(self.fields) == 1 else "text or a list of messages"
            listed = self._structure(name, value, list, wanted)
            if not listed:
                raise invalid(f"The field {name!r} has no messages.")
            messages += (_message(name, *each) for each in enumerate(listed))

        learned = [
            i
            for i, message in enumerate(messages[start:], start)
            if message["role"] == "assistant" and message.get("weight") != 0
        ]
        if not learned and self.train_on != "all":
            roles = sorted({message["role"] for message in messages[start:]})
            raise invalid(
                f"The field {self.fields[-1]!r} has no turn of the assistant's to learn. Its roles "
                f"are {roles}."
            )
        own = self._structure(VARIABLES_FIELD, record.get(VARIABLES_FIELD), dict, "an object")
        variables = dict(own or {})
        if self.tools:
            tools = self._structure(self.tools, record.get(self.tools), list, "a list of tools")
            if tools is not None:
                variables["tools"] = [
                    self._structure(self.tools, each, dict, "a list of tools") for each in tools
                ]
        return Chat(messages, variables, set(learned[-1:] if self.train_on == "last" else learned))

    def _structure(self, name: str, value: Any, kind: type, wanted: str) -> Any:
        """A value of that kind, or None. Files often have it as the text of its JSON."""
        value = _decoded(name, value)
        if getattr(value, "size", None) == 0:  # A list that was empty in every record.
            value = []
        try:
            if isinstance(value, str):
                value = json.loads(value) if value.strip() else None
            elif self.drops_nulls:
                value = _without_nulls(value)
        except (ValueError, RecursionError) as error:
            raise invalid(
                f"The field {name!r} must be {wanted}, or that as JSON: {error}. For a prompt and "
                "its completion, give chat the names of both fields."
            ) from None
        if value is not None and not isinstance(value, kind):
            given = getattr(value, "dtype", type(value).__name__)
            raise invalid(f"The field {name!r} must be {wanted}, not {given}.")
        return value


def _decoded(name: str, value: Any) -> Any:
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError as error:
        raise invalid(f"The field {name!r} is not UTF-8, at byte {error.start}.") from None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _message(field: str, number: int, given: Any) -> dict[str, Any]:
    """The message as transformers shows it to a template."""

    def wrong(problem: str) -> Exception:
        return invalid(f"Message {number} of the field {field!r} {problem}.")

    if not isinstance(given, dict):
        raise wrong(f"must be an object, not {type(given).__name__}")
    message = {key: value for key, value in given.items() if value is not None}
    if "role" not in message and isinstance(speaker := message.get("from"), str):  # ShareGPT's.
        message["role"] = _SHAREGPT_ROLES.get(speaker, speaker)
        if message["role"] not in ("system", "user", "assistant", "tool"):
            raise wrong(f"is from {speaker!r}, which is no role that templates know")
        if "value" in message:
            message["content"] = message.pop("value")
        del message["from"]
    role = message.get("role")
    if not isinstance(role, str):
        raise wrong(f"has no role. Its keys are {list(message)}")
    if role != "assistant" and role.lower() in _ASSISTANT_ALIASES:
        raise wrong(f"has the role {role!r}, and would not be learned. Call it 'assistant'")
    reasoning = next((message[key] for key in _REASONING_KEYS if key in message), None)
    if reasoning is not None:
        message = {"thinking": reasoning, **message, "reasoning_content": reasoning}
    elif role in ("user", "assistant") and not message.keys() & {
        "content",
        "tool_calls",
        "function_call",
    }:
        raise wrong(f"has no content. Its keys are {list(message)}")
    return message
