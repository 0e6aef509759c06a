"""Running a Dataset."""

import dataclasses
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn, cast, get_args

from infeed import _arguments as check
from infeed import _core
from infeed._arguments import Held
from infeed._dataset import Dataset
from infeed._error import Error, invalid
from infeed._frameworks import Framework, prepare
from infeed._jax_global import GlobalBatches
from infeed._jax_layout import find_layout
from infeed._jax_peers import JaxPeers, all_processes
from infeed._launcher import data_loader_workers, distributed, framework_rank, is_alone
from infeed._peers import AllReduce, Even, checkpoint_call, reducer
from infeed._progress import showing_indexing, showing_progress
from infeed._rank_errors import check_divided, refuse_lightning, uneven
from infeed._rank_watch import RankWatch, name_loader

if TYPE_CHECKING:
    from infeed._stats import LoaderStats

# The only key of a state in torch.distributed.checkpoint: every rank's, as one JSON text.
_EVERY_RANK = "every_rank"

# What may differ from the run that saved a state.
Change = Literal["weights", "inputs", "steps", "batch"]


@dataclasses.dataclass(frozen=True)
class Skipped:
    """Damage that `Dataset.skip_errors` dropped.

    Attributes:
        error: What would have been raised. Its `file`, `record` and `offset` say where.
        end_offset: If bytes could not be read as records: where reading went on, or -1 if the
            rest of the file is lost. None if a record was read, but a later stage refused it.
    """

    error: Error
    end_offset: int | None


class Loader:
    """Runs a Dataset in the background. Each `for` loop over it is the next epoch.

    Files, pipeline and seed fix every byte, whatever the options. In a forked child an inherited
    Loader raises, and a new one works.

    Args:
        dataset: What to run.
        threads: How many threads work at once; by default, `default_threads()`.
        memory: Bytes of read-ahead; by default 32 MiB a thread, up to a sixteenth of the memory
            that the process may use, and at least 256 MiB. If it is given, a shuffle window larger
            than this is a ResourceExhausted.
        framework: Whose arrays to deliver: "numpy", "torch" or "jax". They share the batch's
            memory. Unless JAX has 64-bit types enabled, such fields are copied to 32 bits, and a
            value that this would change is an InvalidArgument.
        device: Where to deliver them: "cpu", "cuda:0", or a framework's device. On a GPU, "numpy"
            gives `DeviceArray`s. A GPU that cannot be used is a FailedPrecondition. A JAX sharding
            gives global arrays, whose first axis joins the batches of its processes. It also
            gives `shard()` its rank.
        steps: Makes every pass this many elements of a stream that goes through the data again
            and again. `epoch` then counts the passes.
        even: Ends all ranks on the same step. "stop" ends with the first, and `stats` says what
            the others left: before the last step if there is a `len()`, and otherwise when the loop
            asks for one more. "pad" ends with the last, and the others get batches with no valid
            row, so the batching stage needs `valid`. False lets them differ, for a loop with no
            collective.
        all_reduce: How `even` and `gather_states` reach the other ranks; by default, through
            torch.distributed or jax.distributed. It gets an int64 array, and returns each value's
            maximum over all ranks, or writes those into it. All ranks call it at the same steps,
            from the loop. The values fit in 32 bits. Its exceptions reach the loop as they are, and
            timing out is its job.
        trace: Keeps the latest 200,000 spans of time, about 7 MB, and the lengths of records, for
            `trace_json` and `report_html`.
    """

    def __init__(
        self,
        dataset: Dataset,
        threads: int | None = None,
        memory: int | None = None,
        framework: Framework = "numpy",
        device: object = "cpu",
        steps: int | None = None,
        even: Even | Literal[False] | None = None,
        *,
        all_reduce: AllReduce | None = None,
        trace: bool = False,
    ) -> None:
        check.instance("dataset", dataset, Dataset)
        if even is not None and even is not False and even not in ("stop", "pad"):
            raise invalid(f"even is {even!r}, but must be None, False, 'stop' or 'pad'.")
        layout = find_layout(framework, device)
        # A sharding that stays within this process says nothing about ranks.
        self._shared_layout = shared = layout if layout and layout.processes > 1 else None
        if shared:
            dataset = shared.divide(dataset)
        self._dataset = dataset
        # With these, an adapter makes it anew for a trainer's layout or seed.
        self._options: dict[str, Any] = {"threads": threads, "memory": memory, "steps": steps}
        self._options.update(framework=framework, device=device, even=even)
        self._options.update(all_reduce=all_reduce, trace=trace)
        self._shards = dataset._shards()
        self._world = max((shard.world for shard in self._shards), default=1)
        self._group = next((each.group for each in self._shards if each.group is not None), None)
        self._steps = steps
        self._has_all_reduce = all_reduce is not None
        self._even = even
        self._resharded = False
        self._counted = False  # Whether len() comes from count(), and so may not fit every epoch.
        self._indexed_lengths: list[int] = []
        self._name = name_loader() if self._world > 1 else ""
        self._watch: RankWatch | None = None
        self._memory = check.optional("memory", memory, check.integer)
        self._holds_loaded_place = False  # Within a pass, which has not gone on from it yet.
        self._has_workers = False  # They start when they are first needed.
        self._start_pass, where = prepare(framework, "cpu" if layout else device)
        uses_default = all_reduce is None and self._group is None
        self._jax_peers = shared.peers() if shared else all_processes() if uses_default else None
        if all_reduce is None and self._jax_peers:
            all_reduce = self._jax_peers.all_reduce
        self._reduce = reducer(all_reduce, self._world, self._group)
        self._global = GlobalBatches(layout, dataset, self._reduce) if layout else None
        if self._global:
            self._start_pass = self._global.start_alone
        self._framework = framework
        self._native = _core.Loader(
            dataset._native,
            None if threads is None else check.integer("threads", threads, bits=32),
            self._memory,
            check.optional("steps", steps, check.integer),
            self._functions(),
            framework == "numpy",
            even=getattr(_core.Even, even) if even else None,
            # Processes that all read the same records have nothing to agree on.
            all_reduce=None if shared and shared.world == 1 else self._reduce,
            device=where,
            trace=bool(trace),
        )
        self._check_divided()

    def _check_divided(self) -> None:
        if self._shared_layout:
            self._shared_layout.check_divided(self._native)
        else:
            check_divided(self._native, self._shards)

    def _functions(self) -> tuple[Held, ...]:
        return self._dataset._functions()

    def _start_workers(self) -> None:
        self._dataset._start_processes(self._native, self._memory)

    def _need_workers(self) -> None:
        if not self._has_workers:
            self._start_workers()
            self._has_workers = True

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Starts the next pass. An unfinished one is abandoned, and its iterator then raises."""
        refuse_lightning(sys._getframe(1))
        self._check_divided()
        self._need_workers()
        self._holds_loaded_place = False
        if self._global and self._shared_layout:
            guarded = bool(self._even) or self._steps is not None
            if not guarded and self._world > 1 and self._steps_may_differ():
                raise uneven(global_arrays=True)
            return self._global.start(self._native, ends_evenly=guarded or self._world > 1)
        if self._world == 1 or data_loader_workers() or (framework_rank() or (0, 1))[1] == 1:
            return showing_indexing(self._dataset._native, self._start_pass(self._native))
        unguarded = self._even is None and self._steps is None
        if unguarded and self._steps_may_differ():
            raise uneven()
        elements = showing_indexing(self._dataset._native, self._start_pass(self._native))
        dist = distributed()
        if dist is None or (self._has_all_reduce and self._even):
            return elements
        if self._watch is None:
            group = self._group or dist.group.WORLD
            store = dist.PrefixStore(self._name, group.get_group_store())
            self._watch = RankWatch(store, group.size(), self._native.sharding(), self._even)
        return self._watch.watch(elements, self.epoch)

    def __getitem__(self, index: object) -> NoReturn:
        """Only says what to do, for code that has taken it for a map-style dataset."""
        raise TypeError(
            "A Loader gives whole batches, and cannot be indexed. In place of a DataLoader of it, "
            "use loader.to_torch(). For the Hugging Face Trainer, use infeed.huggingface.Trainer "
            "or its LoaderMixin."
        )

    def _steps_may_differ(self) -> bool:
        return self._resharded or self._native.steps_may_differ()

    def peek(self) -> dict[str, Any]:
        """The element that follows the last one handed out, in this pass or the next.

        It moves nothing and involves no other rank, since it reads by itself. If a whole pass has
        no element, it is an OutOfRange.
        """
        self._need_workers()
        with showing_progress():
            element = next(self._start_pass(self._native.preview()), None)
        if element is None:
            raise Error("OutOfRange", "There is no element to peek at.")
        return element

    def count(self, epoch: int | None = None, *, remaining: bool = False) -> int:
        """The elements in a whole pass, found by reading one if need be. Then `len()` works.

        It moves nothing. With `even` it is the length on which the ranks will end, and all must
        call it. An endless pass, or one that reads a queue, is a FailedPrecondition. An endless
        `from_iterable` cannot be told from a long one, so only Ctrl-C ends that count.

        Args:
            epoch: By default, the one under way or about to start. Where a shuffle decides how
                well records pack, epochs differ a little. `len()` is then the count of the current
                epoch if there is one, and otherwise the last count.
            remaining: Counts only what is left of the current pass. `len()` does not change.
        """
        epoch = check.optional("epoch", epoch, check.integer)
        reads = not remaining and self._length() is None
        if reads or remaining:
            self._need_workers()
        with showing_progress(self._dataset._native, self._world):
            count = self._native.count(epoch, bool(remaining))
        self._counted |= reads
        return count

    def __len__(self) -> int:
        """The elements in a whole pass. A TypeError if that needs reading, until `count` has."""
        length = self._length_from_indexes() if self._length() is None else None
        return self._len_in_any_run() if length is None else length

    def _len_in_any_run(self) -> int:
        """For a trainer, whose schedule must not depend on whether an index happens to exist."""
        length = self._length()
        if length is None:
            raise TypeError(
                "This Loader has no len(): its Dataset is endless, or must be read to be counted. "
                "Call count() to read it once, or pass steps= to give every pass a length."
            )
        return length

    def _length(self) -> int | None:
        length = self._native.length()
        undivided = self._even and self._world == 1 and not self._has_all_reduce
        if length is None and undivided and is_alone():  # So no rank can have another length.
            return Loader(self._dataset)._length()
        return length

    def _length_from_indexes(self) -> int | None:
        """Another rank may lack the index, so nothing that the ranks do together goes by this."""
        if self._even and self._world == 1 and (self._has_all_reduce or not is_alone()):
            return None  # What the other ranks read is unknown.
        if not self._indexed_lengths:
            self._indexed_lengths = self._dataset._native.lengths_from_indexes(bool(self._even))
        return (max if self._even == "pad" else min)(self._indexed_lengths, default=None)

    def __bool__(self) -> bool:
        """True, whatever its length."""
        return True

    @property
    def epoch(self) -> int:
        """The epoch under way, or about to start."""
        return self._native.epoch()

    def set_epoch(self, epoch: int) -> None:
        """Picks the next pass's epoch. Keeps a loaded position that lies in it."""
        self._native.set_epoch(check.integer("epoch", epoch))

    def state_dict(self) -> dict[str, Any]:
        """The position after the last element handed out: small, and fit for JSON.

        When torch.distributed.checkpoint is the caller, it holds every rank's position.
        """
        if call := checkpoint_call():
            return {_EVERY_RANK: json.dumps(self.gather_states()) if call == "save" else ""}
        state: dict[str, Any] = json.loads(self._native.save_state())
        return state

    def gather_states(self) -> list[dict[str, Any]]:
        """Every rank's state, in order, on every rank. All must call it at the same step."""
        texts = self._native.gather_states()
        if dist := self._unsharded_peers():
            own, texts = texts[0], texts * dist.get_world_size()
            dist.all_gather_object(texts, own)
        elif peers := self._unsharded_jax_peers():
            texts = peers.gather(texts[0], self._reduce)
        return [json.loads(text) for text in texts]

    def _unsharded_peers(self) -> Any:
        """torch.distributed, if its ranks may each have data of their own, or else None."""
        alone = self._world > 1 or self._has_all_reduce or self._group is not None
        dist = None if alone or self._jax_peers else distributed()
        return dist if dist and dist.get_world_size() > 1 else None

    def _unsharded_jax_peers(self) -> JaxPeers | None:
        """Likewise for JAX's processes."""
        peers = self._jax_peers
        return peers if peers and peers.world > 1 and self._world == 1 else None

    def load_state_dict(
        self,
        state: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        allow: Change | Iterable[Change] = (),
    ) -> None:
        """Has the next pass continue exactly as the saved run would have.

        A list of every rank's state continues on any number of ranks. A state of other data,
        another pipeline or another rank is a FailedPrecondition that says what differs, and which
        `allow` would serve.

        Args:
            state: From `state_dict` or `gather_states`.
            allow: What may differ from the saved run: a mix's "weights"; its "inputs", and with
                them its weights; the Loader's "steps"; the size of the last "batch". Each input
                goes on from its place, and no record is repeated or lost.
        """
        changes: list[str] = list(allowed_changes(allow))
        if isinstance(state, Mapping) and state.keys() == {_EVERY_RANK}:
            try:
                state = json.loads(state[_EVERY_RANK])
            except (TypeError, ValueError) as error:
                raise invalid(f"The checkpoint holds no states of a Loader: {error}.") from None
        if isinstance(state, list | tuple):
            texts = list(check.listed("state", state, _state_text))
            dist = self._unsharded_peers()
            if dist and len(state) == dist.get_world_size() and saved_world(state[0]) == 1:
                texts = [texts[dist.get_rank()]]
            peers = self._unsharded_jax_peers()
            if peers and len(state) == peers.world and saved_world(state[0]) == 1:
                texts = [texts[peers.rank]]
            self._native.restore_states(texts, changes)
            state = state[0]
        else:
            self._native.restore_state(_state_text("state", state), changes)
        self._holds_loaded_place = cast(Mapping[str, Any], state).get("position") is not None
        self._resharded = saved_world(cast(Mapping[str, Any], state)) != self._world

    def to_torch(self) -> Any:
        """A `torch.utils.data.DataLoader` of its batches, for code that insists on one.

        It has this Loader's `len`, `epoch`, `set_epoch`, `state_dict` and `load_state_dict`. Code
        that makes another DataLoader of its `dataset`, to batch or shard anew, gets an error.
        """
        from infeed._data_loader import DataLoader  # It imports PyTorch.

        return DataLoader(self)

    def skipped(self) -> list[Skipped]:
        """What `skip_errors` dropped before the elements handed out, in this pass or the last.

        A loaded state brings the count towards the limit, but not the list.
        """
        return [Skipped(*each) for each in self._native.skipped()]

    def stats(self) -> "LoaderStats":
        """What the Loader has done so far, and what limits it. Print it."""
        from infeed._stats import parse_stats  # Its classes would slow `import infeed`.

        return parse_stats(*self._native.stats())

    def trace_json(self) -> str:
        """What each thread did, as the text of a file for Perfetto. It needs `trace=True`."""
        return self._native.trace_json()

    def report_html(self) -> str:
        """A web page that needs no other file: the verdict, the graph and the time per op.

        With `trace=True` it also has a timeline, and histograms of lengths.
        """
        return self._native.report_html()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A Loader cannot be pickled or copied, but its Dataset and state can.")


def allowed_changes(allow: Change | Iterable[Change]) -> tuple[Change, ...]:
    """The argument `allow`, checked."""

    def change(name: str, value: Any) -> Change:
        return cast(Change, check.choice(name, value, *get_args(Change)))

    return (
        (change("allow", allow),)
        if isinstance(allow, str)
        else check.listed("allow", allow, change)
    )


def saved_world(state: Mapping[str, Any]) -> int:
    """How many ways the data of a state's run was divided."""
    world: int = state.get("world", 1)
    return world


def _state_text(name: str, state: object) -> str:
    if not isinstance(state, Mapping):
        raise check.wrong_type(name, "a dict from state_dict()", state)
    try:
        return json.dumps(dict(state))
    except (TypeError, ValueError) as error:
        raise invalid(f"This is not a Loader's state: {error}.") from None
