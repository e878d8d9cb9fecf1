"""The `semantic-router` package on the same phrases and encoder. It runs in its own environment."""

import json
import sys
import time

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from semantic_router import IndexedRouter, Route
from semantic_router.encoders import DenseEncoder


def main(job: dict) -> dict:
    source = ModelSource(hf=job["model"])
    TextEmbedding.add_custom_model("peer/model", PoolingType.MEAN, True, source, job["width"])
    model = TextEmbedding("peer/model", specific_model_path=job["folder"], threads=job["threads"])

    class Encoder(DenseEncoder):
        def __call__(self, docs: list[str]) -> list[list[float]]:
            return [vector.tolist() for vector in model.embed(docs, batch_size=16)]

    routes = [Route(name=name, utterances=texts) for name, texts in job["phrases"].items()]
    router = IndexedRouter(Encoder(name="peer"), routes)
    answers = []
    for text in job["texts"]:
        began = time.perf_counter()
        choice = router(text)
        answers.append((choice.name, choice.confidence, time.perf_counter() - began))
    began = time.perf_counter()
    if batch := job["batch"]:
        router.evaluate(batch, [None] * len(batch))  # its public way to route many at once
    return {"answers": answers, "batch_s": time.perf_counter() - began}


if __name__ == "__main__":
    json.dump(main(json.load(sys.stdin)), sys.stdout)
