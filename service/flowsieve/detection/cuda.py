"""Finding the GPU, and opening graphs that really run on it."""

import ctypes
import sys
from contextlib import redirect_stdout
from functools import cache

import onnxruntime as ort

from flowsieve.detection.graph_survey import Node, Survey
from flowsieve.detection.sessions import CPU, CUDA, Graph, session_options
from flowsieve.errors import DeviceError


@cache
def driver() -> ctypes.CDLL:
    """Raise unless CUDA is worth trying. onnxruntime lists the provider even with no GPU."""
    if CUDA not in ort.get_available_providers():
        raise DeviceError("this build of onnxruntime has no CUDA provider")
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise DeviceError("no NVIDIA driver was found") from error


@cache
def load_libraries() -> None:
    driver()
    # It prints what it cannot load, and standard output is for verdicts.
    with redirect_stdout(sys.stderr):
        ort.preload_dlls()


def open_graph(model: bytes, provider: str = CUDA) -> Graph:
    """Open a session that can say where its nodes are."""
    options = session_options()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    graph = Graph(model, provider, options)
    if graph.provider != provider:
        raise DeviceError(
            "onnxruntime could not load its CUDA provider; it needs a Turing or newer GPU, "
            "NVIDIA driver 580 or newer and the 'cuda' extra"
        )
    return graph


def placement(graph: Graph) -> dict[str, list[Node]]:
    """The nodes that each provider was given."""
    nodes: dict[str, list[Node]] = {}
    for part in graph.session.get_provider_graph_assignment_info():
        given = (Node(node.name, node.op_type) for node in part.get_nodes())
        nodes.setdefault(part.ep_name, []).extend(given)
    return nodes


def check_placement(graph: Graph, survey: Survey) -> None:
    if stranded := survey.stranded(placement(graph).get(CPU, ())):
        raise DeviceError(f"these operators would run on the CPU: {', '.join(stranded)}")


def free_memory() -> int:
    """Bytes free on the first GPU. It uses the primary context, as onnxruntime does."""
    device, context = ctypes.c_int(), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    _call("cuInit", 0)
    _call("cuDeviceGet", ctypes.byref(device), 0)
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    _call("cuCtxPushCurrent_v2", context)
    try:
        _call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    finally:
        _call("cuCtxPopCurrent_v2", ctypes.byref(context))
    return free.value


def _call(function: str, *arguments: object) -> None:
    if status := getattr(driver(), function)(*arguments):
        raise DeviceError(f"the NVIDIA driver answered {function} with error {status}")
