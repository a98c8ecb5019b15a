"""Loops that are compiled with Numba once there is enough work to pay for it.

Importing Numba takes half a second, and compiling, which another process does once, takes many.
Until then a loop runs as the plain Python that it is. It must give the same results both ways.
"""

import fcntl
import gc
import hashlib
import inspect
import logging
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache, wraps
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

MODULES_WITH_LOOPS = (
    "flowsieve.context.update",
    "flowsieve.context.connections",
    "flowsieve.flows.loops",
    "flowsieve.http.result_loop",
)
_LONGER_THAN_COMPILING = 20.0
_SHARED_BY_LOOPS = [
    Path(__file__).parent / name for name in ("instructions.py", "flows/scanning.py")
]
_OPTIONS: dict[str, Any] = {"error_model": "numpy"}

log = logging.getLogger(__name__)
_loops: list[Loop[..., Any]] = []
_unregistered: list[Callable[..., Any]] = []
_instructions: list[tuple[Callable[..., Any], str, Callable[..., Any]]] = []
_compiling = threading.Lock()
_in_background = threading.Event()


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a function that loops call. Without reference counts, it must not allocate arrays."""
    _unregistered.append(function)
    return function


def instruction[Function: Callable[..., Any]](
    returns: str, emit: Callable[..., Any]
) -> Callable[[Function], Function]:
    """Mark a function that is compiled by emitting LLVM code. `returns` names a Numba type."""

    def mark(function: Function) -> Function:
        _instructions.append((function, returns, emit))
        return function

    return mark


class Loop[**Arguments, Result]:
    """`example` gives arguments of the one set of types that the loop is called with."""

    def __init__(
        self, function: Callable[Arguments, Result], example: Callable[[], tuple[Any, ...]]
    ) -> None:
        self.uncompiled = np.errstate(all="ignore")(function)
        self._function, self._example = function, example
        self._compiled: Callable[Arguments, Result] | None = None
        self._seconds_forgone = 0.0
        _loops.append(self)

    def choose(self, uncompiled_seconds: float) -> Callable[Arguments, Result]:
        """The form to call for work that would take this long uncompiled."""
        if self._compiled:
            return self._compiled
        if uncompiled_seconds > _LONGER_THAN_COMPILING:
            return self.compile()
        self._seconds_forgone += uncompiled_seconds
        to_load = 0.05 if "numba" in sys.modules else 0.4
        if self._seconds_forgone > to_load and not _in_background.is_set():
            self._seconds_forgone = 0.0
            # If the compiler has ended and left nothing, the cache cannot be written.
            if not self.load() and _compiler().poll() is not None:
                self.compile()
        return self._compiled or self.uncompiled

    def ready(self, general_seconds: float) -> Callable[Arguments, Result] | None:
        """The compiled form, or None while a general path that takes this long is the quicker."""
        chosen = self.choose(general_seconds)
        return None if chosen is self.uncompiled else chosen

    def load(self) -> bool:
        """Take the compiled form from Numba's cache, if it is there."""
        with _compiling, suppress(_NotCachedError), _only_from_cache():
            self._compiled = self._compiled or _compile(self._function, self._example())
        return self._compiled is not None

    def compile(self) -> Callable[Arguments, Result]:
        with _compiling:
            self._compiled = self._compiled or _compile(self._function, self._example())
        return self._compiled


def compile_all() -> None:
    """Compile every loop, or load it from Numba's cache."""
    for loop in _all_loops():
        loop.compile()


def compile_in_background() -> None:
    """For a server, whose requests use the uncompiled loops meanwhile."""

    def fill_and_load() -> None:
        try:
            if not all(loop.load() for loop in _all_loops()):
                _compiler().wait()
                compile_all()
            gc.freeze()  # Numba brings many objects, which each full collection would walk.
            log.info("the compiled loops are loaded")
        except Exception:
            log.exception("could not compile; flows are read and judged slowly")
        finally:
            _in_background.clear()

    _in_background.set()
    threading.Thread(target=fill_and_load, name="compiler", daemon=True).start()


def _all_loops() -> list[Loop[..., Any]]:
    for module in MODULES_WITH_LOOPS:
        import_module(module)
    return _loops


@cache
def _compiler() -> subprocess.Popen[bytes]:
    """Another process fills the cache, as compiling holds the GIL. It may outlive this one."""
    nothing = subprocess.DEVNULL
    command = [sys.executable, "-P", "-m", __name__]
    return subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing)


class _NotCachedError(Exception):
    pass


def _only_from_cache() -> AbstractContextManager[object]:
    """Numba announces that it will compile only after it has missed its cache."""
    from numba.core import event

    thread = threading.get_ident()

    class Refusal(event.Listener):
        def on_start(self, _: object) -> None:
            if threading.get_ident() == thread:
                raise _NotCachedError

        def on_end(self, _: object) -> None:
            pass

    installed: AbstractContextManager[object] = event.install_listener("numba:compile", Refusal())
    return installed


def _compile[**Arguments, Result](
    function: Callable[Arguments, Result], example: tuple[Any, ...]
) -> Any:
    import numba
    from numba.extending import register_jitable

    while _unregistered:
        register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(_unregistered.pop())
    while _instructions:
        _register(*_instructions.pop())
    # Numba's cache notices changes to the loop's own file only, so the name covers its helpers.
    named = FunctionType(function.__code__, function.__globals__)
    named.__qualname__ += "_" + _digest(Path(inspect.getfile(function)).parent)
    try:
        compiled = numba.njit(nogil=True, cache=True, **_OPTIONS)(named)
    except RuntimeError:  # There is no folder that the cache could be written to.
        compiled = numba.njit(nogil=True, **_OPTIONS)(named)
    compiled.compile(tuple(map(numba.typeof, example)))
    return compiled


def _register(function: Callable[..., Any], returns: str, emit: Callable[..., Any]) -> None:
    from numba import extending, types

    typer = wraps(function)(lambda *_: getattr(types, returns))
    extending.type_callable(function)(lambda _: typer)
    extending.lower_builtin(function, types.VarArg(types.Any))(emit)


@cache
def _digest(folder: Path) -> str:
    sources = (path.read_bytes() for path in [*sorted(folder.glob("*.py")), *_SHARED_BY_LOOPS])
    used = b"".join(source for source in sources if b"flowsieve.compiled" in source)
    return hashlib.sha256(used).hexdigest()[:12]


if __name__ == "__main__":
    # Of many processes that start at once, one compiles and the others find the cache filled.
    with Path(__file__).open("rb") as lock:
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        import_module("flowsieve.compiled").compile_all()
