"""FastAPI and pydantic, as their manuals show them."""

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel, Field, create_model
from stages import FIELDS, PORT, Stages

Flow = create_model(
    "Flow", **{f"f{index}": (float, Field(alias=name)) for index, name in enumerate(FIELDS)}
)


class Result(BaseModel):
    verdict: str
    score: float
    attack_type: str | None = None
    confidence: float | None = None


class Results(BaseModel):
    results: list[Result]


app, stages = FastAPI(), Stages()


@app.post("/classify", response_model=Results)
async def classify(flows: list[Flow]):
    return {"results": stages.on_rows([list(flow.model_dump().values()) for flow in flows])}


if __name__ == "__main__":
    uvicorn.run(app, port=PORT, log_level="error", access_log=False)
