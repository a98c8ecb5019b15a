"""Mosec with orjson on Zeek's and Suricata's lines. It keeps no context."""

import orjson
from on_mosec import Classify, serve
from sensor_records import Inputs, of_eve, of_zeek


class ClassifyLines(Classify):
    def __init__(self):
        super().__init__()
        self.inputs = Inputs(self.stages.inputs)

    def deserialize(self, data):
        return list(map(orjson.loads, data.splitlines()))

    def forward(self, data):
        read = of_eve if "flow" in data[0] else of_zeek
        return {"results": self.stages.on_rows(self.inputs(list(map(read, data))))}


if __name__ == "__main__":
    serve(ClassifyLines)
