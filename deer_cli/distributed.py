"""Run the same `Detector` over a Ray Dataset. Needs the `ray` extra."""

import os
from dataclasses import asdict
from typing import Any

import pyarrow as pa
from ray.data import ActorPoolStrategy, Dataset

from deer_cli.detection.detector import Detector
from deer_cli.inputs.documents import Document

# Spelled out, since a batch with no spans or no scores would not show their types.
_RESULT = pa.schema(
    {
        "id": pa.string(),
        "verdict": pa.string(),
        "score": pa.float64(),
        "words": pa.int64(),
        "spans": pa.list_(pa.struct({"start": pa.int64(), "end": pa.int64(), "score": pa.float64()})),
        "routing": pa.map_(pa.string(), pa.float64()),
        "model": pa.struct({"name": pa.string(), "hash": pa.string()}),
        "reason": pa.string(),
        "machine_share": pa.float64(),
    }
)


class _Worker:
    def __init__(self, text_column: str, id_column: str, settings: dict[str, Any]) -> None:
        os.environ["DEER_THREADS"] = "1"  # Ray gives each worker one core
        self.columns, self.detector = (id_column, text_column), Detector.load(**settings)

    def __call__(self, batch: Any) -> Any:
        ids, texts = (batch[name].to_pylist() for name in self.columns)
        results = self.detector.detect_many(map(Document, map(str, ids), texts, strict=True))
        return pa.Table.from_pylist([asdict(result) for result in results], _RESULT)


def detect_dataset(
    rows: Dataset,
    *,
    text_column: str = "text",
    id_column: str = "id",
    workers: int | None = None,
    gpus: float = 0,
    **settings: Any,
) -> Dataset:
    """Return one result for each row, in no fixed order. `settings` go to `Detector.load` on each worker.

    Each worker takes one core and `gpus` GPUs. With no number of `workers`, Ray adds them as the cluster allows.
    """
    return rows.map_batches(
        _Worker,
        fn_constructor_args=(text_column, id_column, settings),
        batch_format="pyarrow",
        batch_size=1024,
        compute=ActorPoolStrategy(size=workers),
        num_cpus=1,
        num_gpus=gpus,
    )
