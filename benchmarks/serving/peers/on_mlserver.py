"""MLServer in one process, on a JSON tensor. Adaptive batching is on where it helps."""

import asyncio
import os

import uvloop
from mlserver import MLModel, MLServer, ModelSettings, Settings
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse
from stages import PORT, Stages

BATCHING = os.environ["RACE_BATCHING"] == "on"


class Classify(MLModel):
    async def load(self):
        self.stages = Stages()
        return True

    async def predict(self, payload):
        columns = self.stages.on_matrix(NumpyCodec.decode_input(payload.inputs[0]))
        named = zip(("score", "class", "confidence"), columns, strict=True)
        outputs = [NumpyCodec.encode_output(*each) for each in named]
        return InferenceResponse(model_name=self.name, outputs=outputs)


async def main():
    ports = {"http_port": PORT, "grpc_port": PORT + 1, "metrics_port": PORT + 2}
    server = MLServer(
        Settings(host="127.0.0.1", debug=False, parallel_workers=0, gzip_enabled=False, **ports)
    )
    batching = {"max_batch_size": 32, "max_batch_time": 0.001} if BATCHING else {}
    await server.start([ModelSettings(name="flows", implementation=Classify, **batching)])


if __name__ == "__main__":
    uvloop.install()
    asyncio.run(main())
