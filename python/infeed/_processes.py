"""What the adapters for Accelerate and for the Trainer, which runs on it, do with its processes."""

import json
import pathlib
from typing import Any

import torch

from infeed._adapters import VERSION, check_version, load_states
from infeed._error import Error, invalid
from infeed._layout import Layout
from infeed._loader import Change, Loader, saved_world


def model_parts(accelerator: Any, tensor_parallel: int = 1) -> int:
    """How many neighbouring processes hold parts of one model, and so need the same batches."""
    config, deepspeed = accelerator.parallelism_config, accelerator.state.deepspeed_plugin
    if deepspeed is not None:
        automatic = deepspeed.deepspeed_config.get("tensor_parallel", {}).get("autotp_size", 1)
        tensor_parallel = max(tensor_parallel, automatic)
    if config is None:
        return tensor_parallel
    return int(max(tensor_parallel, config.tp_size) * config.cp_size)


def layout_of(accelerator: Any, parts: int) -> Layout:
    """This process's share of the data, if a model has so many parts."""
    return Layout(accelerator.process_index // parts, accelerator.num_processes // parts)


def gather_rows(accelerator: Any, parts: int, rows: Any) -> Any:
    """The rows of one process for each copy of the model, however many each has."""
    counts = accelerator.gather(torch.tensor([len(rows)], device=rows.device))
    padded = accelerator.pad_across_processes(rows, dim=0)
    real = torch.arange(len(padded), device=rows.device) < counts[:, None]
    real[torch.arange(len(counts), device=rows.device) % parts != 0] = False
    return accelerator.gather(padded)[real.flatten()]


def dropped_row_mask(name: str) -> Error:
    """The error for a batch that has lost its `valid` field."""
    return invalid(
        f"A stage after the batching dropped the field {name!r}, so rows of padding would "
        "count as data. Keep it: a model that has no such argument does not get it."
    )


class StateFiles:
    """A Loader's states in a checkpoint's folder, in a file for each process."""

    def __init__(self, accelerator: Any, folder: str, stem: str, advice: str) -> None:
        """`advice` says what to do about a checkpoint that lacks them."""
        self._rank, self._world = accelerator.process_index, accelerator.num_processes
        self._folder, self._stem, self._advice = folder, stem, advice

    def _path(self, rank: int) -> pathlib.Path:
        return pathlib.Path(self._folder, f"{self._stem}_{rank}.json")

    def write(self, state: dict[str, Any], **more: Any) -> None:
        """Writes this process's."""
        file = self._path(self._rank)
        file.parent.mkdir(parents=True, exist_ok=True)
        saved = {"version": VERSION, "world": self._world, "loader": state, **more}
        file.write_text(json.dumps(saved))

    def exist(self) -> bool:
        """Whether this machine has any that `header` could read."""
        return self._path(0).exists() or self._path(self._rank).exists()

    def header(self) -> dict[str, Any]:
        """One process's file, for what all have in common."""
        return self._read(0 if self._path(0).exists() else self._rank)

    def load(self, loader: Loader, allow: tuple[Change, ...]) -> bool:
        """Has the Loader go on from them. True if the number of shards has changed."""
        header = self.header()
        same_shards = saved_world(header["loader"]) == loader._world
        if header["world"] == self._world and same_shards:
            # The others' files may be on other machines.
            loader.load_state_dict(self._read(self._rank)["loader"], allow)
            return False
        states = [self._read(rank)["loader"] for rank in range(header["world"])]
        return load_states(loader, states, self._rank, self._world, allow)

    def _read(self, rank: int) -> dict[str, Any]:
        file = self._path(rank)
        try:
            saved = dict(json.loads(file.read_text()))
            check_version(str(file), saved)
            return {**saved, "world": int(saved["world"]), "loader": dict(saved["loader"])}
        except FileNotFoundError:
            raise Error(
                "NotFound",
                f"There is no {file}, so the position in the data is unknown. {self._advice}",
            ) from None
        except (ValueError, KeyError, TypeError) as error:
            raise Error("DataLoss", f"{file} is damaged: {error}.") from None
