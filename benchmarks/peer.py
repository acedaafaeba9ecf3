"""The peer, OpenAI's RoBERTa detector, as a process that `speed.py` can time. It reads a text's first 512 tokens."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import typer

PEER = "openai-community/roberta-base-openai-detector"

app = typer.Typer()


def read(path: Path) -> list[str]:
    if path.suffix == ".txt":
        return [path.read_text("utf-8")]
    return [json.loads(line)["text"] for line in path.read_text("utf-8").splitlines()]


def load_pipeline(device: str) -> Any:
    from transformers import pipeline

    return pipeline("text-classification", PEER, device=device, truncation=True, max_length=512)


@app.command()
def stock(path: Path, device: str = "cpu", batch_size: int = 1) -> None:
    """Score with the stock transformers pipeline."""
    print(json.dumps(load_pipeline(device)(read(path), batch_size=batch_size)))


@app.command()
def cut(path: Path, output: Path) -> None:
    """Copy a JSONL file, with each text cut to what the peer reads of it."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(PEER)
    rows = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    for row in rows:
        row["text"] = row["text"][: tokenizer.encode(row["text"], add_special_tokens=False).offsets[:510][-1][1]]
    output.write_text("".join(json.dumps(row) + "\n" for row in rows))


@app.command()
def best_batch(path: Path, device: str = "cpu") -> None:
    """Print the pipeline's seconds at each batch size."""
    classify, on_cpu = load_pipeline(device), device == "cpu"
    texts = read(path)[: 32 if on_cpu else 1000]
    classify(texts[:2])
    seconds = {}
    for size in (1, 2, 4, 16) if on_cpu else (1, 4, 8, 16, 32, 64, 128, 256):
        started = time.perf_counter()
        classify(texts, batch_size=size)
        seconds[size] = round(time.perf_counter() - started, 2)
    print(json.dumps(seconds))


@app.command()
def export(folder: Path) -> None:
    """Write the peer as an int8 ONNX graph, with ONNX Runtime's own quantiser."""
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    from deer_cli.engines import runtime  # noqa: F401  (turns telemetry off before the next import)

    from onnxruntime.quantization import quantize_dynamic  # isort: skip

    model = AutoModelForSequenceClassification.from_pretrained(PEER, attn_implementation="eager").eval()
    AutoTokenizer.from_pretrained(PEER).save_pretrained(folder)
    example, shapes = (torch.arange(5, 25)[None],), ({1: torch.export.Dim.DYNAMIC},)
    program = torch.onnx.export(model, example, dynamic_shapes=shapes, input_names=["ids"], opset_version=20)
    graph = program.model_proto
    graph.graph.ClearField("value_info")  # the quantiser infers shapes anew and trips over the exporter's
    quantize_dynamic(graph, folder / "peer.onnx", per_channel=True, use_external_data_format=True)


@app.command()
def tuned(path: Path, folder: Path) -> None:
    """Score with that graph as deer runs its own: the same session settings, one text on each core."""
    from tokenizers import Tokenizer

    from deer_cli.engines.runtime import open_session

    session, tokenizer = open_session(folder / "peer.onnx"), Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(512)

    def score(text: str) -> list[float]:
        return session.run(None, {"ids": [tokenizer.encode(text).ids]})[0][0].tolist()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        print(json.dumps(list(pool.map(score, read(path)))))


if __name__ == "__main__":
    app()
