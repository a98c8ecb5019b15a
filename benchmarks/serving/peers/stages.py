"""The two stages as every peer runs them: the same graphs, stage 2 on attacks only."""

import json
import os
from operator import itemgetter
from pathlib import Path

import numpy as np
import onnxruntime as ort

BUNDLE = Path(os.environ["RACE_BUNDLE"])
PORT = int(os.environ["RACE_PORT"])
FIELDS = json.loads(os.environ["RACE_FIELDS"])


class Stages:
    def __init__(self):
        manifest = json.loads((BUNDLE / "manifest.json").read_text())
        self.threshold = manifest["thresholds"]["attack"]
        self.names = [entry["name"] for entry in manifest["classes"]]
        self.inputs = [entry["name"] for entry in manifest["inputs"]]
        self.inputs_of = itemgetter(*FIELDS)
        self.scaler, self.binary, self.multiclass = map(_open, ("scaler", "binary", "multiclass"))

    def on_matrix(self, features):
        """Each flow's score, class (-1 if benign) and confidence."""
        scaled = self.scaler(features)
        score = self.binary(scaled)[:, 0]
        classes, confidence = np.full(len(score), -1, np.int32), np.zeros_like(score)
        attacks = np.flatnonzero(score >= self.threshold)
        if len(attacks):
            shares = self.multiclass(scaled[attacks])
            classes[attacks], confidence[attacks] = shares.argmax(1), shares.max(1)
        return score, classes, confidence

    def on_rows(self, rows):
        columns = (column.tolist() for column in self.on_matrix(np.asarray(rows, np.float32)))
        return [
            {"verdict": "benign", "score": score}
            if index < 0
            else {
                "verdict": "attack",
                "score": score,
                "attack_type": self.names[index],
                "confidence": confidence,
            }
            for score, index, confidence in zip(*columns, strict=True)
        ]

    def on_records(self, records):
        return self.on_rows(list(map(self.inputs_of, records)))

    def on_requests(self, requests):
        """Score several requests as one batch."""
        results = iter(self.on_records([record for records in requests for record in records]))
        return [{"results": [next(results) for _ in records]} for records in requests]


def _open(name):
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(BUNDLE / f"{name}.onnx", options, ["CPUExecutionProvider"])
    input_name = session.get_inputs()[0].name
    return lambda values: session.run(None, {input_name: values})[0]
