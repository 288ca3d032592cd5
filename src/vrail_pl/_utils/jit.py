"""How this package uses Numba: cached, reproducible kernels that are cheap to call."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name, get_process_triple
from numba.core import codegen, config, types
from numba.experimental import structref
from numba.extending import intrinsic, overload

Function = TypeVar("Function", bound=Callable[..., Any])
Fields = TypeVar("Fields", bound=tuple)

_PACKAGE = Path(__file__).parents[1]
_KERNEL_SOURCES = ("*/jit.py", "**/*kernels.py", "shaping/formula.py", "**/compiled/*.py")
_SOURCES = sorted(path for pattern in _KERNEL_SOURCES for path in _PACKAGE.glob(pattern))
_TARGET = (
    numba.__version__,
    get_process_triple(),
    get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME,
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES,
)
# Part of each cache file's name. Numba notices edits only to a kernel's own file, not to the files
# of those it calls, and gives every processor that shares a home folder the same names.
_DIGEST = hashlib.sha256(
    b"".join([repr(_TARGET).encode(), *(path.read_bytes() for path in _SOURCES)])
).hexdigest()[:10]

# No fastmath: it gave other bits on the run that compiled than on cached runs.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    function.__qualname__ += f"_{_DIGEST}"
    compiled: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # No writable folder anywhere: compile on every start.
        compiled.enable_caching()
        compiled._cache._cache_file = _CheckedCacheFile(compiled._cache._cache_file)
    return compiled


class _CheckedCacheFile:
    """Stores each entry's key with its machine code, and compiles again if they do not match.

    Numba numbers its entries without a lock, so two processes can give two of them one number.
    """

    def __init__(self, file: Any) -> None:
        self._file, self.flush = file, file.flush

    def save(self, key: Any, code: Any) -> None:
        # A full disk under the cache must not stop a run whose own folder has room.
        with suppress(OSError):
            self._file.save(key, (key, code))

    def load(self, key: Any) -> Any:
        stored_key, code = self._file.load(key) or (None, None)
        return code if stored_key == key else None


def constants(count: int) -> list[Any]:
    """0, 1, ... as NumPy integers. Numba compiles a subroutine anew for each Python literal."""
    return list(np.arange(count))


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """An array's first element, to index without reference counts or wrap-around."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    # Flags are bytes in memory.
    element = types.uint8 if array.dtype == types.boolean else array.dtype
    return types.CPointer(element)(array), emit


@structref.register
class _HandleType(types.StructRef):
    pass


class _Handle(structref.StructRefProxy):
    pass


structref.define_boxing(_HandleType, _Handle)


@intrinsic
def _borrowed(_: Any, field: Any) -> Any:
    """An array that kernels do not count references to, which takes an atomic operation each."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not isinstance(field, types.Array):
            context.nrt.incref(builder, field, args[0])
            return args[0]
        array = context.make_array(field)(context, builder, args[0])
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()

    return field(field), emit


def _new_handle(fields: Any) -> Any:
    raise NotImplementedError


@overload(_new_handle, strict=False)
def _compile_new_handle(fields: Any) -> Any:
    handle_type = _HandleType(list(zip(fields.fields, fields.types, strict=True)))
    # Numba cannot loop over the names of a tuple's fields, so the assignments are spelled out.
    copies = "".join(f"    handle.{name} = borrowed(fields.{name})\n" for name in fields.fields)
    scope = {"new": structref.new, "handle_type": handle_type, "borrowed": _borrowed}
    exec(f"def build(fields):\n    handle = new(handle_type)\n{copies}    return handle", scope)
    return scope["build"]


@cache
def _handle_maker(kind: type) -> Callable[[Any], Any]:
    def make(fields: Any) -> Any:
        return _new_handle(fields)

    # A cache file each, so that processes which start together do not displace each other's.
    make.__qualname__ = f"handle_{kind.__name__}"
    return kernel(make)


def handle(fields: Fields) -> Fields:
    """A named tuple as a single pointer, for kernels only. Its arrays stay shared.

    Numba unpacks each argument on each call, which for a dozen arrays would cost more than
    choosing an action does.
    """
    result = _handle_maker(type(fields))(fields)
    result.owner = fields  # Keeps the borrowed arrays alive.
    return result


def bind(function: Any, handles: tuple[Any, ...], *examples: Any) -> Callable[..., Any]:
    """A kernel with its first arguments filled in, for further ones of the types of `examples`.

    This skips Numba's search for a matching signature, which is most of the cost of a short call.
    Numbers are still converted, but an array of another type would be misread.
    """
    return partial(function.compile(tuple(map(numba.typeof, (*handles, *examples)))), *handles)
