"""The graph and Session of one case."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from typing import Any

import tensorflow as tf

from .tensors import Json, tensor, to_array

tf1 = tf.compat.v1

# A call still running after this long is taken to be blocked.
BLOCK_MS = 500
# The limit for calls that are not expected to block, and for background calls.
LONG_MS = 30_000


@dataclasses.dataclass
class Call:
    """What to run for a step: tensors to fetch and an op to run for its effect."""

    outputs: Sequence[tf.Tensor] = ()
    effect: tf.Operation | None = None
    may_block: bool = False


Builder = Callable[["Runtime", Json], Call]


def _config() -> Any:
    config = tf1.ConfigProto(inter_op_parallelism_threads=2, intra_op_parallelism_threads=1)
    # No graph rewriting: every result comes from the op's own kernel.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf1.OptimizerOptions.L0
    return config


def _error(error: BaseException) -> Json:
    return {"error": type(error).__name__.removesuffix("Error")}


class Runtime:
    """Turns steps into expectations."""

    def __init__(self, ops: Mapping[str, Builder]) -> None:
        self.objects: dict[str, Any] = {}
        self.cleanup = contextlib.ExitStack()
        self._ops = ops
        self._graph = tf.Graph()
        self._session = tf1.Session(graph=self._graph, config=_config())
        self._feeds: dict[tf.Tensor, Any] = {}
        self._threads = futures.ThreadPoolExecutor(max_workers=4)
        self._tasks: dict[str, futures.Future[Json]] = {}

    def close(self) -> None:
        self._session.close()
        self._threads.shutdown()
        self.cleanup.close()

    def feed(self, spelled: Json, known_shape: bool = False) -> tf.Tensor:
        """A fed tensor. Hiding its shape leaves validation to the kernel."""
        placeholder = tf1.placeholder(spelled["dtype"], spelled["shape"] if known_shape else None)
        self._feeds[placeholder] = to_array(spelled)
        return placeholder

    def execute(self, step: Json) -> Json:
        if step["op"] == "await":
            return self._wait(step["task"], otherwise={"blocks": True})
        self._feeds = {}
        try:
            with self._graph.as_default():
                call = self._ops[step["op"]](self, step)
        except ValueError as error:
            # Python wraps the status of an op refused while the graph is built.
            if isinstance(error.__context__, tf.errors.OpError):
                return _error(error.__context__)
            raise
        if "background" in step:
            task = step["background"]
            self._tasks[task] = self._threads.submit(self._run, call, self._feeds, LONG_MS)
            return self._wait(task, otherwise={"pending": True})
        return self._run(call, self._feeds, BLOCK_MS if call.may_block else LONG_MS)

    def _wait(self, task: str, otherwise: Json) -> Json:
        try:
            return self._tasks[task].result(timeout=BLOCK_MS / 1000)
        except futures.TimeoutError:
            return otherwise

    def _run(self, call: Call, feeds: Mapping[tf.Tensor, Any], timeout_ms: int) -> Json:
        fetches = (list(call.outputs), [] if call.effect is None else call.effect)
        options = tf1.RunOptions(timeout_in_ms=timeout_ms)
        try:
            values, _ = self._session.run(fetches, feeds, options=options)
        except tf.errors.DeadlineExceededError:
            return {"blocks": True}
        except tf.errors.OpError as error:
            return _error(error)
        pairs = zip(call.outputs, values, strict=True)
        return {"outputs": [tensor(output.dtype.name, value) for output, value in pairs]}
