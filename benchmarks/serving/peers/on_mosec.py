"""Mosec with orjson. Dynamic batching is on where it helps."""

import os
import sys

import orjson
from mosec import Runtime, Server, Worker
from stages import PORT, Stages

BATCHING = os.environ["RACE_BATCHING"] == "on"


class Classify(Worker):
    def __init__(self):
        super().__init__()
        self.stages = Stages()

    def deserialize(self, data):
        return orjson.loads(data)

    def serialize(self, data):
        return orjson.dumps(data)

    def forward(self, data):
        if BATCHING:
            return self.stages.on_requests(data)
        return {"results": self.stages.on_records(data)}


def serve(worker):
    sys.argv += ["--address=127.0.0.1", f"--port={PORT}", "--log-level=error", "--timeout=30000"]
    server = Server()
    runtime = Runtime(worker, max_batch_size=32 if BATCHING else 1, max_wait_time=1)
    server.register_runtime({"/classify": [runtime]})
    server.run()


if __name__ == "__main__":
    serve(Classify)
