"""The loaders that take part, as loaders.toml describes them."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

OURS = "infeed"
DEFAULT = Path(__file__).with_name("loaders.toml")


@dataclass(frozen=True)
class Entrant:
    name: str
    title: str
    module: str
    reads: dict[str, str]  # By workload, the container. It sits out the others.
    packages: list[str] = field(default_factory=list)  # Those whose versions the page gives.
    requirements: Path | None = None  # Without any, it runs in infeed's environment.
    recipes_module: str = ""
    recipes: dict[str, str] = field(default_factory=dict)  # Those that it can do, and how.

    def versions(self) -> str:
        lines = self.requirements.read_text().splitlines() if self.requirements else []
        pins = dict(line.split("==") for line in lines if "==" in line)
        return ", ".join(f"{package} {pins[package]}" for package in self.packages)


def read(path: Path = DEFAULT) -> dict[str, Entrant]:
    entrants = {}
    for name, entry in tomllib.loads(path.read_text()).items():
        if "requirements" in entry:
            entry["requirements"] = path.parent / entry["requirements"]
        entrants[name] = Entrant(name, **entry)
    return entrants
