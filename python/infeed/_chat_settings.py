"""Finds a tokenizer's chat templates, and the special tokens that they name."""

import dataclasses
import json
import os
import pathlib
from collections.abc import Mapping
from typing import Any

from infeed._arguments import wrong_type
from infeed._error import Error, invalid

DEFAULT = "default"
TOOL_USE = "tool_use"


@dataclasses.dataclass(frozen=True)
class ChatSettings:
    """What transformers would know beyond the tokenizer.json.

    Attributes:
        templates: Their source, by name.
        tokens: Such as bos_token. None stands for one that the model is known not to have.
    """

    templates: Mapping[str, str] = dataclasses.field(default_factory=dict)
    tokens: Mapping[str, str | None] = dataclasses.field(default_factory=dict)

    def choose(self, template: str | os.PathLike[str] | None) -> tuple[str, str]:
        """The templates for chats without tools and with them, given `chat`'s argument."""
        if isinstance(template, os.PathLike):
            return (_read(pathlib.Path(template)),) * 2
        if template is None and DEFAULT in self.templates:
            return self.templates[DEFAULT], self.templates.get(TOOL_USE, self.templates[DEFAULT])
        if template is None and self.templates:
            raise invalid(
                f"The tokenizer has no default chat template. Give template= one of "
                f"{sorted(self.templates)}."
            )
        if template is None:
            raise invalid(
                "The tokenizer has no chat template. Give template=, or keep the model's "
                "tokenizer_config.json and chat_template.jinja beside a local tokenizer.json."
            )
        if not isinstance(template, str):
            raise wrong_type("template", "a str or a path", template)
        if template in self.templates:
            return (self.templates[template],) * 2
        if "{{" in template or "{%" in template:
            return template, template
        if not os.path.isfile(template):
            raise invalid(
                f"template is {template!r}, which is neither Jinja, nor a file, nor one of the "
                f"tokenizer's templates, {sorted(self.templates)}."
            )
        return (_read(pathlib.Path(template)),) * 2


def locate(source: object) -> ChatSettings | pathlib.Path:
    """For a Tokenizer to keep: its source's settings, or the folder to read them from later."""
    if isinstance(source, str | bytes | os.PathLike):
        path = pathlib.Path(os.fsdecode(source)).absolute()
        return path if path.is_dir() else path.parent
    if not hasattr(source, "special_tokens_map"):
        return ChatSettings()
    tokens = {"bos_token": None, "eos_token": None, **_tokens(source.special_tokens_map)}
    return ChatSettings(_templates(getattr(source, "chat_template", None), "The tokenizer"), tokens)


def load(located: ChatSettings | pathlib.Path) -> ChatSettings:
    """The settings that `locate` found. Among files, the same one wins as in transformers."""
    if isinstance(located, ChatSettings):
        return located
    config = _read_object(located / "tokenizer_config.json")
    tokens = _tokens(config)
    older = _tokens(_read_object(located / "special_tokens_map.json"))
    tokens = older | tokens if "added_tokens_decoder" in config else tokens | older

    files = {file.stem: file for file in located.glob("additional_chat_templates/*.jinja")}
    if (file := located / "chat_template.jinja").is_file():
        files[DEFAULT] = file
    templates = {name: _read(file) for name, file in files.items()}
    for name in "tokenizer_config.json", "chat_template.json":
        if not templates:
            given = _read_object(located / name).get("chat_template")
            templates = _templates(given, f"'{located / name}'")
    return ChatSettings(templates, tokens)


def _tokens(config: Mapping[str, Any]) -> dict[str, str | None]:
    named = {name: value for name, value in config.items() if name.endswith("_token")}
    if isinstance(extra := config.get("extra_special_tokens"), Mapping):
        named.update(extra)
    texts = {
        name: value.get("content") if isinstance(value, Mapping) else value
        for name, value in named.items()
    }
    # That leaves out flags such as add_bos_token.
    return {name: text for name, text in texts.items() if isinstance(text, str | None)}


def _templates(given: Any, owner: str) -> dict[str, str]:
    if isinstance(given, list) and all(isinstance(each, Mapping) for each in given):
        given = {each.get("name"): each.get("template") for each in given}
    by_name = {DEFAULT: given} if isinstance(given, str) else given or {}
    if not isinstance(by_name, Mapping) or not all(
        isinstance(text, str) for item in by_name.items() for text in item
    ):
        raise invalid(f"{owner} has a chat_template that is neither text nor named templates.")
    return dict(by_name)


def _read(file: pathlib.Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise invalid(f"'{file}' is not UTF-8, at byte {error.start}. Save it as that.") from None
    except OSError as error:
        code = "NotFound" if isinstance(error, FileNotFoundError) else "FailedPrecondition"
        raise Error(code, f"Cannot read '{file}': {error.strerror}.") from None


def _read_object(file: pathlib.Path) -> dict[str, Any]:
    if not file.is_file():
        return {}
    try:
        value = json.loads(_read(file))
    except (ValueError, RecursionError) as error:
        raise invalid(f"'{file}' is not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise invalid(f"'{file}' does not hold a JSON object.")
    return value
