"""Sets TensorFlow up, and runs and exports Keras networks."""

import keras
import numpy as np
import onnx
import tensorflow as tf

from flowsieve.arrays import Matrix
from flowsieve_training.core.graphs import OPSET

ROWS_PER_PREDICTION = 1024


def start_seeded(seed: int) -> None:
    """Call before building a network, so that the same seed gives the same weights on a CPU."""
    keras.backend.clear_session()
    keras.utils.set_random_seed(seed)
    # With TF32 a GPU keeps three digits of each input, and the exported graph would disagree.
    tf.config.experimental.enable_tensor_float_32_execution(False)


def device_name() -> str:
    """Name the device that TensorFlow trains on: the first GPU that it sees, or else the CPU."""
    if not (gpus := tf.config.get_visible_devices("GPU")):
        return "the CPU"
    model = tf.config.experimental.get_device_details(gpus[0]).get("device_name", gpus[0].name)
    return f"the GPU ({model})"


def predict(network: keras.Model, features: Matrix) -> Matrix:
    blocks = np.split(features, range(ROWS_PER_PREDICTION, len(features), ROWS_PER_PREDICTION))
    return np.concatenate([np.asarray(network(block, training=False)) for block in blocks])


def network_graph(network: keras.Model, width: int) -> onnx.ModelProto:
    import tf2onnx  # slow to import, and the default model writes its own graph

    signature = [tf.TensorSpec((None, width), tf.float32, name="input")]
    function = tf.function(lambda rows: network(rows, training=False), input_signature=signature)
    with tf.device("/cpu:0"):
        graph: onnx.ModelProto = tf2onnx.convert.from_function(function, signature, opset=OPSET)[0]
    return graph
