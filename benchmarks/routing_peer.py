"""The `semantic-router` package on the same phrases and encoder. It runs in its own environment."""

import asyncio
import json
import os
import sys
import time
from functools import partial

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from semantic_router import IndexedRouter, Route
from semantic_router.encoders import DenseEncoder


def main(job: dict) -> dict:
    source = ModelSource(hf=job["model"])
    TextEmbedding.add_custom_model("peer/model", PoolingType.MEAN, True, source, job["width"])
    loaded = partial(TextEmbedding, "peer/model", specific_model_path=job["folder"])
    model = loaded(threads=1)  # the faster for one short text

    class Encoder(DenseEncoder):
        def __call__(self, docs: list[str]) -> list[list[float]]:
            return [vector.tolist() for vector in model.embed(docs, batch_size=16)]

    routes = [Route(name=name, utterances=texts) for name, texts in job["phrases"].items()]
    router = IndexedRouter(Encoder(name="peer"), routes)
    latencies = []
    for text in job["texts"][: job["alone"]]:
        began = time.perf_counter()
        router(text)
        latencies.append(time.perf_counter() - began)
    model = loaded(threads=os.cpu_count())
    began = time.perf_counter()
    # What its `evaluate` does, which is its way to route many at once but gives no answers.
    scored = asyncio.run(router._scores_many(job["texts"]))
    choices = [router._choose(scores, 1, None) for scores in scored]
    return {
        "batch_s": time.perf_counter() - began,
        "latencies": latencies,
        "answers": [(choice.name, choice.confidence) for choice in choices],
    }


if __name__ == "__main__":
    json.dump(main(json.load(sys.stdin)), sys.stdout)
