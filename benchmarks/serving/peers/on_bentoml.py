"""BentoML. Its adaptive batching is on where it helps."""

import os

import bentoml
from stages import Stages

BATCHING = os.environ["RACE_BATCHING"] == "on"


@bentoml.service(workers=1, logging={"access": {"enabled": False}})
class Classify:
    def __init__(self):
        self.stages = Stages()

    @bentoml.api(batchable=BATCHING, max_batch_size=64)
    async def classify(self, flows: list[dict]) -> list[dict]:
        return self.stages.on_records(flows)
