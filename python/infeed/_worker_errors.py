"""Carries an exception from a worker to the trainer, where it is raised as itself."""

import contextlib
import pickle
import traceback
from typing import Any, NoReturn

import cloudpickle

from infeed._error import printable


def _rebuild(kind: type[BaseException], args: Any, attributes: dict[str, Any]) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(attributes)
    return error


class _WithoutInit:
    """For the many exceptions whose __init__ takes other arguments than their `args`."""

    def __init__(self, error: BaseException, args: Any, attributes: dict[str, Any]) -> None:
        self._parts = type(error), args, attributes

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, self._parts


def _pickles(value: object) -> bool:
    try:
        cloudpickle.dumps(value)
    except Exception:
        return False
    return True


def _pickled(error: BaseException) -> bytes:
    """The first form of it that comes back with the same message, or else the plainest."""
    attributes = {name: value for name, value in vars(error).items() if _pickles(value)}
    for form in error, _WithoutInit(error, error.args, attributes):
        with contextlib.suppress(Exception):
            data: bytes = cloudpickle.dumps(form)
            if str(pickle.loads(data)) == str(error):
                return data
    with contextlib.suppress(Exception):
        return bytes(cloudpickle.dumps(_WithoutInit(error, (str(error),), attributes)))
    return b""


def pack_error(error: BaseException, loading: bool = False) -> bytes:
    """`loading` says that it was raised before any record, while the functions were loaded."""
    summary = "".join(traceback.format_exception_only(error)).strip()
    text = "".join(traceback.format_exception(error)).rstrip()
    return pickle.dumps((_pickled(error), summary, text, loading))


def raise_packed(packed: bytes, where: str) -> NoReturn:
    """Raises it, with a note that has the record and the worker's traceback."""
    data, summary, text, loading = pickle.loads(packed)
    error: BaseException
    try:
        error = pickle.loads(data)
    except Exception:  # Its class exists only in the worker.
        error = RuntimeError(summary)
    if loading:
        heading = (
            "A worker raised this while it loaded the Dataset's functions. It must be able to "
            "import the modules that define them, and to open the files that they map. On Ray, "
            "send your own modules with ray.init(runtime_env={'py_modules': [...]})."
        )
    else:
        heading = f"A worker raised this in {where}."
    error.add_note(printable(f"{heading} There:\n{text}"))
    raise error
