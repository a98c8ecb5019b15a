"""LitServe. Dynamic batching is on where it helps."""

import os

import litserve
from fastapi import Request
from stages import PORT, Stages

BATCHING = os.environ["RACE_BATCHING"] == "on"


class Classify(litserve.LitAPI):
    def setup(self, device):
        self.stages = Stages()

    def decode_request(self, request: Request):
        return request

    def batch(self, inputs):
        return inputs

    def predict(self, data):
        if BATCHING:
            return self.stages.on_requests(data)
        return {"results": self.stages.on_records(data)}


if __name__ == "__main__":
    batching = {"max_batch_size": 32, "batch_timeout": 0.001} if BATCHING else {}
    server = litserve.LitServer(Classify(api_path="/classify", **batching), accelerator="cpu")
    server.run(host="127.0.0.1", port=PORT, log_level="error", generate_client_file=False)
