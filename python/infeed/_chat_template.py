"""Renders a chat template as transformers does, and notes which part wrote which text.

The template is compiled with marks added to its syntax tree: one where a loop turns to a message,
one where that loop ends, and two around each `{% generation %}` block. Marks are lone surrogates,
which no text that can be tokenised holds, so nothing in a message can pass for one.
"""

import dataclasses
import datetime
import json
import re
import traceback
from collections.abc import Mapping
from typing import Any, NoReturn, TypeAlias

import jinja2
import jinja2.ext
import jinja2.parser
import jinja2.sandbox
from jinja2 import nodes

from infeed._error import invalid

Message: TypeAlias = dict[str, Any]
Span: TypeAlias = tuple[int, int]  # Of characters.

# Each is followed by the number of its loop, and by _MARK_END.
_ASSISTANT, _OTHER, _LOOP_END, _OPEN, _CLOSE, _MARK_END = map(chr, range(0xD800, 0xD806))
_MARKS = re.compile(f"([{_ASSISTANT}-{_CLOSE}])([0-9]*){_MARK_END}")
_SURROGATE = re.compile("[\ud800-\udfff]")
_GENERATION = "infeed_generation"  # Such a block is parsed as a `with` that sets this variable.
# What is written in these becomes a value, which the template may look at or change.
_CAPTURES = (nodes.Macro, nodes.CallBlock, nodes.AssignBlock, nodes.FilterBlock)


@dataclasses.dataclass
class Piece:
    """The text that a template wrote while its loop was at one message."""

    is_assistant: bool
    begin: int
    end: int


@dataclasses.dataclass
class Rendering:
    """A chat's text.

    Attributes:
        pieces: In order, without those that are blank.
        generated: What is in `{% generation %}` blocks, with neighbours joined.
    """

    text: str
    pieces: list[Piece]
    generated: list[Span]


class _Generation(jinja2.ext.Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.With([nodes.Name(_GENERATION, "param")], [nodes.Const(None)], body).set_lineno(
            line
        )


def _is_generation(node: nodes.Node) -> bool:
    return isinstance(node, nodes.With) and node.targets == [nodes.Name(_GENERATION, "param")]


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _mark_message(item: Any, loop: int) -> str:
    if not isinstance(item, dict) or "role" not in item:
        return ""
    return f"{_ASSISTANT if item['role'] == 'assistant' else _OTHER}{loop}{_MARK_END}"


def _environment(date: datetime.date) -> jinja2.Environment:
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, jinja2.ext.loopcontrols]
    )
    environment.filters.update(tojson=_to_json, infeed_mark=_mark_message)
    environment.globals.update(raise_exception=_raise_exception, strftime_now=date.strftime)
    del environment.filters["random"], environment.globals["lipsum"]  # Runs must be repeatable.
    return environment


class _Marker:
    """Adds the marks to a syntax tree."""

    def __init__(self, in_captures: bool) -> None:
        self.in_captures = in_captures  # Whether loops are marked there too.
        self.marked_a_capture = False
        self._loops = 0

    def visit(self, node: nodes.Node, captured: bool = False) -> None:
        captured = captured or isinstance(node, _CAPTURES)
        for _, children in node.iter_fields(only=("body", "elif_", "else_")):
            marked = []
            for child in children:
                inside = captured or getattr(child, "recursive", False)
                self.visit(child, inside)
                marked += self._with_marks(child, inside)
            children[:] = marked

    def _with_marks(self, node: nodes.Node, captured: bool) -> list[nodes.Node]:
        if _is_generation(node):
            self.marked_a_capture |= captured
            return [self._constant(_OPEN), node, self._constant(_CLOSE)]
        if not isinstance(node, nodes.For) or (captured and not self.in_captures):
            return [node]
        if not node.find((nodes.Output, nodes.CallBlock, nodes.FilterBlock)):  # type: ignore[arg-type]
            return [node]
        self.marked_a_capture |= captured
        self._loops += 1
        body: list[nodes.Node] = []
        if isinstance(node.target, nodes.Name):
            body.append(self._message(node.target))
        by_index = isinstance(node.iter, nodes.Call)  # As in: for i in range(messages | length)
        for child in node.body:
            body.append(child)
            if (
                by_index
                and isinstance(child, nodes.Assign)
                and isinstance(child.target, nodes.Name)
                and isinstance(child.node, nodes.Getitem)
                and child.node.arg == nodes.Name(getattr(node.target, "name", ""), "load")
            ):
                body.append(self._message(child.target))
                by_index = False
        node.body = body
        return [node, self._constant(f"{_LOOP_END}{self._loops}")]

    def _message(self, variable: nodes.Name) -> nodes.Node:
        item = nodes.Name(variable.name, "load")
        mark = nodes.Filter(item, "infeed_mark", [nodes.Const(self._loops)], [], None, None)
        return nodes.Output([mark]).set_lineno(variable.lineno)

    @staticmethod
    def _constant(mark: str) -> nodes.Node:
        return nodes.Output([nodes.TemplateData(mark + _MARK_END)]).set_lineno(1)


class ChatTemplate:
    """A compiled template. With `in_captures`, loops in macros and the like are followed too."""

    def __init__(self, source: str, date: datetime.date, in_captures: bool = False) -> None:
        environment = _environment(date)
        try:
            tree = environment.parse(source)
            self.has_markers = any(map(_is_generation, tree.find_all(nodes.With)))
            self.names = {name.name for name in tree.find_all(nodes.Name)}
            marker = _Marker(in_captures)
            marker.visit(tree)
            tree.set_environment(environment)
            self._marked = environment.from_string(tree)
            self._plain = environment.from_string(source) if marker.marked_a_capture else None
        except jinja2.TemplateSyntaxError as error:
            raise invalid(
                f"The chat template is not valid, at line {error.lineno}: {error.message}"
            ) from None
        except (SyntaxError, RecursionError) as error:
            raise invalid(f"The chat template cannot be compiled: {error}.") from None

    def render(
        self, messages: list[Message], variables: Mapping[str, Any], prompt: bool = False
    ) -> Rendering:
        """The chat's text, and with `prompt` what then asks for the assistant's turn."""
        context = {**variables, "messages": messages, "add_generation_prompt": prompt}
        rendering = _read_marks(_run(self._marked, context))
        if _SURROGATE.search(rendering.text) or (
            self._plain and rendering.text != _run(self._plain, context)
        ):
            raise invalid(
                "The chat's text is not valid Unicode, or its template edits the text of whole "
                "turns, so that they cannot be followed."
            )
        return rendering


def _run(template: jinja2.Template, context: Mapping[str, Any]) -> str:
    try:
        return template.render(context)
    except MemoryError:
        raise
    except Exception as error:  # A template can provoke any kind.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == "<template>"]
        place = f", at its line {lines[-1]}" if lines else ""
        kind = "" if type(error) is jinja2.TemplateError else f"{type(error).__name__}: "
        raise invalid(f"The chat template failed{place}: {kind}{error}") from None


def _read_marks(marked: str) -> Rendering:
    parts = _MARKS.split(marked)
    texts = parts[::3]
    text = "".join(texts)
    pieces: list[Piece] = []
    generated: list[Span] = []
    current = None  # The outermost loop that is at a message.
    at = depth = opened = 0
    for before, kind, loop in zip(texts, parts[1::3], parts[2::3], strict=False):
        at += len(before)
        if kind == _OPEN:
            opened = opened if depth else at
            depth += 1
        elif kind == _CLOSE:
            depth -= 1
            if not depth and generated and generated[-1][1] == opened:
                generated[-1] = generated[-1][0], at
            elif not depth:
                generated.append((opened, at))
        elif current in (None, loop):
            if current is not None:
                pieces[-1].end = at
            current = None if kind == _LOOP_END else loop
            if current is not None:
                pieces.append(Piece(kind == _ASSISTANT, at, len(text)))
    return Rendering(
        text, [each for each in pieces if text[each.begin : each.end].strip()], generated
    )
