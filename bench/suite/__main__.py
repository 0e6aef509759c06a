"""Measures infeed against its peers and its own goals, and writes the figures into the docs.

Each run is kept as JSON, and the page shows the newest figure for each loader and workload.
"""

import argparse
import os
import sys
import time
from pathlib import Path

from . import page, recipes, results, roster, targets, text
from .contest import Contest
from .processes import ROOT, Failure, Python, build_infeed, say
from .workloads import WORKLOADS

PARTS = ("peers", "targets", "text", "recipes")


def positive(given: str) -> float:
    if not 0 < float(given) < float("inf"):
        raise argparse.ArgumentTypeError(f"{given} is not a positive number")
    return float(given)


def absolute(given: str) -> Path:
    return Path(given).absolute()


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./run bench", description=__doc__)
    add = parser.add_argument
    add(
        "--loaders",
        nargs="+",
        metavar="NAME",
        help=f"of {', '.join(roster.read())}; infeed always runs",
    )
    add(
        "--workloads",
        nargs="+",
        choices=WORKLOADS,
        metavar="NAME",
        help=f"of {', '.join(WORKLOADS)}",
    )
    add("--only", choices=[*PARTS, "page"], help="--loaders and --workloads imply peers")
    add(
        "--tokenizers",
        nargs="+",
        default=text.TOKENIZERS,
        metavar="NAME",
        help="for the text recipe: files, or models on the Hugging Face Hub",
    )
    add("--package", type=absolute, help="a folder that holds infeed/, to use in place of a build")
    add("--seconds", type=positive, default=3, help="to time each loader for (default: 3)")
    add("--scale", type=positive, default=1, help="the size of the data (default: 1)")
    add("--page", type=absolute, default=ROOT / "docs/performance.md", help="the page to write")
    add("--roster", type=absolute, default=roster.DEFAULT, help="another loaders.toml")
    add("--cache", type=absolute, required=True, help="for environments, data and results")
    arguments = parser.parse_args()
    arguments.entrants = roster.read(arguments.roster)
    for name in set(arguments.loaders or ()) - set(arguments.entrants):
        parser.error(f"There is no loader {name}. There are {', '.join(arguments.entrants)}.")
    if arguments.package and not (arguments.package / "infeed/__init__.py").exists():
        parser.error(f"There is no package infeed in {arguments.package}.")
    if not arguments.page.is_file():
        parser.error(f"There is no page {arguments.page}.")
    if not arguments.only and (arguments.loaders or arguments.workloads):
        arguments.only = "peers"
    return arguments


def measure(arguments: argparse.Namespace) -> results.Run:
    cache, data = arguments.cache, arguments.cache / "data"
    parts = [arguments.only] if arguments.only else PARTS
    workloads = list(dict.fromkeys(arguments.workloads or WORKLOADS))
    ours = Python(Path(sys.executable), (arguments.package or build_infeed(cache),))
    if "peers" in parts or "targets" in parts:
        say(f"Writing any data that {data} lacks")
        needed = dict.fromkeys([*workloads, *(targets.NEEDED if "targets" in parts else ())])
        ours.run("-m", "suite.data", data, *needed, "--scale", arguments.scale)
    run = results.start(arguments.seconds, arguments.scale)
    chosen = {roster.OURS, *(arguments.loaders or arguments.entrants)}
    if "peers" in parts:
        entrants = [entrant for name, entrant in arguments.entrants.items() if name in chosen]
        contest = Contest(ours, cache, entrants)
        for workload in workloads:
            run["cells"][workload] = contest.run(workload, arguments.seconds)
            results.save(run, cache / "results")
    if "targets" in parts and len(os.sched_getaffinity(0)) < 2:
        say("Skipped infeed's own goals, which need two cores")
    elif "targets" in parts:
        run["targets"] = targets.Targets(ours, data, arguments.seconds / 2).run(workloads)
    if "recipes" in parts:
        chosen.add(recipes.REFERENCE)
        entrants = [entrant for name, entrant in arguments.entrants.items() if name in chosen]
        run["recipes"] = recipes.run(ours, cache, entrants, arguments.seconds, arguments.scale)
    if "text" in parts:
        results.save(run, cache / "results")  # In case the Hub cannot be reached.
        run["text"] = text.run(ours, cache, arguments.tokenizers)
    minutes = (time.time() - run["started"]) / 60
    say(f"Saved {results.save(run, cache / 'results')}, after {minutes:.1f} minutes")
    return run


def main() -> None:
    arguments = parse()
    try:
        run = {} if arguments.only == "page" else measure(arguments)
    except Failure as failure:
        sys.exit(f"The benchmark stopped: {failure}")
    if not (runs := results.load(arguments.cache / "results")):
        sys.exit(f"There are no results in {arguments.cache / 'results'} yet.")
    parts = PARTS if arguments.only in (None, "page") else [arguments.only]
    page.write(arguments.page, runs, arguments.entrants, parts)
    say(f"Wrote {arguments.page}")
    # A peer's failure is a finding for the page, but infeed's own is a fault.
    cells = run.get("cells", {}) | run.get("recipes", {})
    if failed := [name for name, each in cells.items() if "failure" in each[roster.OURS]]:
        sys.exit(f"infeed failed on {', '.join(failed)}.")


if __name__ == "__main__":
    main()
