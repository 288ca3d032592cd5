"""Calling an object's methods in order, either at once or in a second process."""

import atexit
import io
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import Queue
from typing import Any, Self, TypeVar

Result = TypeVar("Result")

_MOST_WAITING = 1000  # calls, after which the caller waits too
_SECONDS_AS_ORPHAN = 1.0
_LENGTH_BYTES = 8
# This very package, but none of the user's folders, whose files could hide a library.
_START = f"""
import sys
sys.path.insert(0, sys.argv[1])
import vrail_pl
del sys.path[0]
from {__name__} import _serve
_serve()
"""


class Worker:
    """Makes each call at once, in this process."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, *_: object) -> None:
        pass

    def adopt(self, instance: object) -> None:
        """From now on, reach `instance` only through `send` and `call`."""

    def send(self, function: Callable[..., None], *args: Any) -> None:
        """Have `function` called, without waiting for it. It must not raise."""
        function(*args)

    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        """What `function` returns, after all that was sent before. It must not raise."""
        return function(*args)

    def wait(self) -> bool:
        """Until all that was sent is done. False if the worker has died."""
        with suppress(OSError, EOFError):
            return self.call(bool, 1)
        return False


class ProcessWorker(Worker):
    """Makes the calls in a child process. Leaving its `with` block waits for them.

    It is no `multiprocessing` pool, whose workers and resource tracker outlive a killed parent.
    """

    def __init__(self) -> None:
        self._adopted: dict[int, object] = {}
        self._is_torn = False  # by an interruption in the middle of a message
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, Path(__file__).parents[2]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the parent, which decides when to stop.
        )

    def __exit__(self, kind: Any, *_: object) -> None:
        with suppress(OSError), self._process:
            # Without the empty message, the child sees its parent as gone, and soon ends.
            if not (kind and issubclass(kind, KeyboardInterrupt)):
                self._write(b"")
                self._process.wait()

    def adopt(self, instance: object) -> None:
        self.send(_adopt, id(instance), instance)
        self._adopted[id(instance)] = instance

    def send(self, function: Callable[..., None], *args: Any) -> None:
        self._request(function, args, is_awaited=False)

    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        self._request(function, args, is_awaited=True)
        return pickle.load(self._process.stdout)

    def _request(self, function: Any, args: tuple[Any, ...], *, is_awaited: bool) -> None:
        pickler = _Pickler(message := io.BytesIO())
        pickler.adopted = self._adopted
        pickler.dump((function, args, is_awaited))
        self._write(message.getvalue())

    def _write(self, message: bytes) -> None:
        if self._is_torn:
            raise BrokenPipeError("The second process has stopped.")
        self._is_torn = True
        self._process.stdin.write(len(message).to_bytes(_LENGTH_BYTES) + message)
        self._process.stdin.flush()
        self._is_torn = False


class _Pickler(pickle.Pickler):
    adopted: dict[int, object]

    def persistent_id(self, instance: object) -> int | None:
        return id(instance) if id(instance) in self.adopted else None


# The rest runs in the child process.
_adopted: dict[int, object] = {}


def _adopt(key: int, instance: object) -> None:
    _adopted[key] = instance


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, key: int) -> object:
        return _adopted[key]


def _serve() -> None:
    # Registered first, so it runs last, in place of the slow clearing of every module.
    atexit.register(os._exit, 0)
    for number in signal.SIGINT, signal.SIGTERM:  # A scheduler signals every process of a job.
        signal.signal(number, lambda *_: None)
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    waiting: Queue[bytes] = Queue(_MOST_WAITING)
    threading.Thread(target=_receive, args=(waiting,), daemon=True).start()
    while message := waiting.get():
        function, args, is_awaited = _Unpickler(io.BytesIO(message)).load()
        result = function(*args)
        if is_awaited:
            with suppress(OSError):  # The parent may be gone.
                answers.write(pickle.dumps(result))


def _receive(waiting: Queue[bytes]) -> None:
    """Keeps the pipe empty while a call is slow, and notices when the parent has gone."""
    with os.fdopen(os.dup(0), "rb") as pipe:
        while len(header := pipe.read(_LENGTH_BYTES)) == _LENGTH_BYTES:
            if len(message := pipe.read(length := int.from_bytes(header))) == length:
                waiting.put(message)
    waiting.put(b"")
    time.sleep(_SECONDS_AS_ORPHAN)  # For the calls that were sent before it went.
    os._exit(1)
