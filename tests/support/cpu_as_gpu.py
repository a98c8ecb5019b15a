"""Stand-ins for the NVIDIA driver, so that the GPU's code runs over CPU sessions."""

from flowsieve.detection import cuda, gpu_stages
from flowsieve.detection.sessions import CPU


def pretend(patch=setattr):
    open_graph = cuda.open_graph
    for name in ("driver", "load_libraries", "check_placement"):
        patch(cuda, name, lambda *_: None)
    patch(cuda, "open_graph", lambda model: open_graph(model, CPU))
    patch(cuda, "free_memory", lambda: 2**24)
    patch(gpu_stages, "_DEVICE", "cpu")
