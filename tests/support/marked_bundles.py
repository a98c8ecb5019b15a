"""Tiny bundles whose every answer shows which version gave it, stage by stage."""

import hashlib
import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def graph(nodes, width, **constants):
    tensors = [
        value if isinstance(value, TensorProto) else numpy_helper.from_array(value, name)
        for name, value in constants.items()
    ]
    body = helper.make_graph(
        [helper.make_node(kind, inputs, [output], **how) for kind, inputs, output, how in nodes],
        "marked",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 1])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, width])],
        tensors,
    )
    model = helper.make_model(body, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return model.SerializeToString()


def mark(version):
    """The score, and the confidence, that this version gives every flow."""
    return round(0.5 + version / 1000, 6)


def constant(score, **replaced):
    nodes = [("Mul", ["x", "zero"], "nothing", {}), ("Add", ["nothing", "value"], "y", {})]
    constants = {"zero": np.zeros(1, np.float32), "value": np.full(1, score, np.float32)}
    return graph(nodes, 1, **constants | replaced)


def write_bundle(folder, version, files=None, **changes):
    stages = dict.fromkeys(("binary.onnx", "multiclass.onnx"), constant(mark(version)))
    files = {"scaler.onnx": graph([("Identity", ["x"], "y", {})], 1)} | stages | (files or {})
    manifest = {
        "name": "marked",
        "version": str(version),
        "view": "portable",
        "inputs": [{"name": "duration"}],
        "classes": [{"name": f"class {version}", "family": "unknown"}],
        "files": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
        "provenance": {"recipe": {}, "seed": 0, "data": {}},
    }
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    (folder / "manifest.json").write_text(json.dumps(manifest | changes))
    return folder


def version_of(reply):
    """The version that answered, once both stages and the manifest are seen to agree on it."""
    body = reply.raise_for_status().json()
    version = int(body["model"]["version"])
    marks = {(each["score"], each["confidence"], each["attack_type"]) for each in body["results"]}
    assert marks == {(mark(version), mark(version), f"class {version}")}
    return version
