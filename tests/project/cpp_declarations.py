"""Lists what the public headers declare.

It reads only as much C++ as they use. A compiler's syntax tree would take seconds, and differ
between compilers.
"""

import dataclasses
import re
from pathlib import Path

HEADERS = sorted((Path(__file__).resolve().parents[2] / "include/pipeline").glob("*.h"))


@dataclasses.dataclass(frozen=True)
class Declaration:
    kind: str  # "class", "enum", "enumerator", "alias", "function" or "field".
    scope: str  # Such as "Loader::Iterator".
    name: str
    type: str = ""  # Or a function's result, or a class's bases.
    default: str = ""
    parameters: tuple["Declaration", ...] = ()
    qualifiers: str = ""

    @property
    def path(self):
        return f"{self.scope}::{self.name}" if self.scope else self.name

    def __str__(self):
        """Without the names of parameters, on which no caller depends."""
        text = self.path
        if self.kind == "function":
            types = [p.type + (f" = {p.default}" if p.default else "") for p in self.parameters]
            text += f"({', '.join(types)}) {self.qualifiers}".rstrip()
        text += f": {self.type}" if self.type else ""
        return text + (f" = {self.default}" if self.default else "")


def outline(text, angles=False):
    """`text` with all that stands in brackets blanked out."""
    if angles:
        text = re.sub(r"<<|->", "  ", text)
    opening, closing = ("({<", ")}>") if angles else ("({", ")}")
    shown, depth = [], 0
    for letter in text:
        depth -= letter in closing
        shown.append(" " if depth else letter)
        depth += letter in opening
    return "".join(shown)


def split(text):
    commas = [match.start() for match in re.finditer(",", outline(text, angles=True))]
    parts = [text[a + 1 : b] for a, b in zip([-1, *commas], [*commas, None], strict=True)]
    return [part.strip() for part in parts if part.strip()]


def variable(kind, scope, text):
    end = re.search(r"=|\{|$", outline(text, angles=True)).start()
    type, name = re.fullmatch(r"(.*?)(?: (\w+))?", text[:end].strip()).groups("")
    if kind == "enumerator":
        type, name = "", type
    return Declaration(kind, scope, name, type, text[end:].lstrip("= "))


def function(scope, text, shown):
    begin = shown.index("(")
    end = shown.index(")", begin)
    result, name = re.fullmatch(r"(.*?) ?(operator\b.*|~?\w+)", text[:begin]).groups()
    if name.startswith("~") or text.endswith("= delete"):
        return
    result = re.sub(r"\b(inline|friend) |\[\[\w+\]\] ", "", result)
    parameters = tuple(variable("field", "", part) for part in split(text[begin + 1 : end]))
    qualifiers = re.match(r"( const| = 0)*", text[end + 1 :])[0].strip()
    yield Declaration("function", scope, name, result, "", parameters, qualifiers)


def statement(scope, text):
    text = text[re.match(r"(template <\s*> )?", outline(text, angles=True)).end() :]
    body = text[text.find("{") + 1 : -1]
    shown = outline(re.sub(r"(?<=operator)\W+(?=\()", lambda m: "_" * len(m[0]), text), True)
    if match := re.match(r"namespace (?:pipeline)?(?:::)?(\w*)", text):
        yield from block(match[1], body, True)
    elif match := re.match(r"(enum class|class|struct) ([\w:]+)(?: : (.*?))? \{", text):
        own = Declaration(match[1].split()[0].replace("struct", "class"), scope, match[2])
        if own.kind == "enum":
            yield own
            yield from (variable("enumerator", own.path, each) for each in split(body))
        else:
            yield dataclasses.replace(own, type=(match[3] or "").removeprefix("public "))
            yield from block(own.path, body, match[1] == "struct")
    elif match := re.match(r"using (\w+) = (.*)", text):
        yield Declaration("alias", scope, match[1], match[2])
    elif re.match(r"(using|class|struct|friend class|friend struct|static_assert)\b", text):
        return
    elif re.match(r"[^={]*\(", shown):
        yield from function(scope, text, shown)
    else:
        yield variable("field", scope, text)


def block(scope, text, public):
    for match in re.finditer(r".*?(;|\}(?!\s*[;,{<]))", outline(text)):
        part = text[match.start() : match.end()].strip().removesuffix(";")
        while access := re.match(r"(public|protected|private): ", part):
            public, part = access[1] == "public", part[access.end() :]
        if public:
            yield from statement(scope, part)


def parse(source):
    source = re.sub(r"^#else.*?^#endif", "", source, flags=re.DOTALL | re.MULTILINE)
    source = re.sub(r"^#.*|\[\[nodiscard\]\]|(?<!:)//.*|/\*|\*/", "", source, flags=re.MULTILINE)
    return list(block("", re.sub(r"(?<=[(<{])(?<!<<) ", "", " ".join(source.split())), True))


def declarations():
    """All that is public. A class has the members of an internal base as its own."""
    found = [each for header in HEADERS for each in parse(header.read_text())]
    public = []
    for each in found:
        if each.path.startswith("internal::"):
            continue
        if each.kind == "class" and each.type.startswith("internal::"):
            base = next(other for other in found if other.path == each.type.split("<")[0])
            argument = re.search(r"<(\w+)>", each.type)[1]
            public.append(dataclasses.replace(each, type=base.type))
            for member in (other for other in found if other.scope == base.path):
                type = argument if member.kind == "alias" else member.type
                public.append(dataclasses.replace(member, scope=each.path, type=type))
        else:
            public.append(each)
    return public
