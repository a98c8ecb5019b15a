"""Loops that are compiled with Numba once there is enough work to pay for it.

Importing Numba takes half a second and compiling takes several, so until then a loop runs as the
plain Python that it is. It must give the same results both ways.
"""

import gc
import hashlib
import inspect
import logging
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

MODULES_WITH_LOOPS = (
    "flowsieve.context.update",
    "flowsieve.flows.loops",
    "flowsieve.http.result_loop",
)
_OPTIONS: dict[str, Any] = {"error_model": "numpy"}

log = logging.getLogger(__name__)
_loops: list["Loop[..., Any]"] = []
_unregistered: list[Callable[..., Any]] = []
_compiling = threading.Lock()
_in_background = threading.Event()


def helper(function: Function) -> Function:
    """Mark a function that loops call. Without reference counts, it must not allocate arrays."""
    _unregistered.append(function)
    return function


class Loop(Generic[Arguments, Result]):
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
        self._seconds_forgone += uncompiled_seconds
        return self.compile() if self._is_worth_waiting(uncompiled_seconds) else self.uncompiled

    def ready(self, general_seconds: float) -> Callable[Arguments, Result] | None:
        """The compiled form, or None while a general path that takes this long is the quicker."""
        chosen = self.choose(general_seconds)
        return None if chosen is self.uncompiled else chosen

    def compile(self) -> Callable[Arguments, Result]:
        with _compiling:
            self._compiled = self._compiled or _compile(self._function, self._example())
        return self._compiled

    def _is_worth_waiting(self, seconds: float) -> bool:
        if _in_background.is_set():
            return seconds > 10
        return self._seconds_forgone > (0.05 if "numba" in sys.modules else 0.4)


def compile_all() -> None:
    """Compile every loop, or load it from Numba's cache."""
    for module in MODULES_WITH_LOOPS:
        import_module(module)
    for loop in _loops:
        loop.compile()


def compile_in_background() -> None:
    """For a server. Another process fills the cache, as the compiler would hold the GIL."""

    def fill_and_load() -> None:
        try:
            subprocess.run([sys.executable, "-m", __name__], capture_output=True, check=False)
            compile_all()
            gc.freeze()  # Numba brings many objects, which each full collection would walk.
            log.info("the compiled loops are loaded")
        except Exception:
            log.exception("could not compile; flows are read and judged slowly")
        finally:
            _in_background.clear()

    _in_background.set()
    threading.Thread(target=fill_and_load, name="compiler", daemon=True).start()


def _compile(function: Callable[Arguments, Result], example: tuple[Any, ...]) -> Any:
    import numba
    from numba.extending import register_jitable

    while _unregistered:
        register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(_unregistered.pop())
    # Numba's cache notices changes to the loop's own file only, so the name covers its helpers.
    named = FunctionType(function.__code__, function.__globals__)
    named.__qualname__ += "_" + _digest(Path(inspect.getfile(function)).parent)
    try:
        compiled = numba.njit(nogil=True, cache=True, **_OPTIONS)(named)
    except RuntimeError:  # There is no folder that the cache could be written to.
        compiled = numba.njit(nogil=True, **_OPTIONS)(named)
    compiled.compile(tuple(map(numba.typeof, example)))
    return compiled


@cache
def _digest(folder: Path) -> str:
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    used = b"".join(source for source in sources if b"flowsieve.compiled" in source)
    return hashlib.sha256(used).hexdigest()[:12]


if __name__ == "__main__":
    import_module("flowsieve.compiled").compile_all()
