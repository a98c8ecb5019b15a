"""Bundles whose stage 1 is a formula, so that a test knows which fields matter."""

import hashlib

import numpy as np

from flowsieve import Detector
from flowsieve.detection.manifest import AttackClass, Manifest, Profile, Provenance
from flowsieve_training.core.graphs import GraphBuilder
from flowsieve_training.export.profile import quantiles, summarise


def linear_bundle(
    folder, inputs, weights, bias, benign, *, view="table", networks=(), attacks=None
):
    """The score is sigmoid(bias + weights @ features), with blanks as zero."""
    width = len(inputs)
    kernel = np.array([[weights.get(each.name, 0.0)] for each in inputs], np.float32)
    scaler, binary, multiclass = (GraphBuilder(width) for _ in range(3))
    filled = scaler.op("Where", scaler.op("IsNaN", scaler.input), 0.0, scaler.input)
    graphs = {
        "scaler.onnx": scaler.finish(filled, width),
        "binary.onnx": binary.finish(
            binary.op("Sigmoid", binary.op("Gemm", binary.input, kernel, [float(bias)])), 1
        ),
        "multiclass.onnx": multiclass.finish(
            multiclass.op("Gemm", multiclass.input, 0 * kernel, [0.9]), 1
        ),
    }

    def of(rows):
        return quantiles(inputs, np.asarray(rows, np.float32))

    files = {name: graph.SerializeToString() for name, graph in graphs.items()}
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    scores = [] if attacks is None else 1 / (1 + np.exp(-bias - attacks @ kernel[:, 0]))
    manifest = Manifest(
        name=folder.name,
        version=hashes["binary.onnx"][:12],
        view=view,
        inputs=inputs,
        classes=(AttackClass(name="flood", family="dos"),),
        files=hashes,
        profile=Profile(
            benign=of(benign),
            overall=of(benign),
            networks={f"network {number}": of(rows) for number, rows in enumerate(networks)},
            attack_scores=summarise(np.asarray(scores, np.float32)),
        ),
        provenance=Provenance(recipe={}, seed=0, data={}),
    )
    # Not by training's own writer, which the service's tests must run without.
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in (files | {"manifest.json": manifest.model_dump_json().encode()}).items():
        (folder / name).write_bytes(content)
    return Detector.load(folder, "cpu")
