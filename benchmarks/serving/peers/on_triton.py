"""Triton through PyTriton, on a JSON tensor. Its dynamic batcher adds no wait."""

import numpy as np
from pytriton.decorators import batch
from pytriton.model_config import ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig
from stages import FIELDS, PORT, Stages

OUTPUTS = {"score": np.float32, "class": np.int32, "confidence": np.float32}

stages = Stages()


@batch
def classify(features):
    return {
        name: column[:, None]
        for name, column in zip(OUTPUTS, stages.on_matrix(features), strict=True)
    }


if __name__ == "__main__":
    config = TritonConfig(
        http_address="127.0.0.1", http_port=PORT, allow_grpc=False, allow_metrics=False
    )
    with Triton(config=config) as triton:
        triton.bind(
            model_name="flows",
            infer_func=classify,
            inputs=[Tensor(name="features", dtype=np.float32, shape=(len(FIELDS),))],
            outputs=[Tensor(name=name, dtype=kind, shape=(1,)) for name, kind in OUTPUTS.items()],
            config=ModelConfig(max_batch_size=1024),
        )
        triton.serve()
