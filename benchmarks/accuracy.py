"""How much machine text deer and its peers miss at 1% false positives, on the same rows.

python benchmarks/accuracy.py TRAINING_DATA TEST_DATA WORK

Each detector's scores are kept in WORK, so a run that was stopped goes on from there.
"""

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
import typer
import zero_shot
from numpy.typing import NDArray
from peer import load_pipeline
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from deer_cli import Detector
from deer_cli.evaluation.metrics import score_metrics
from deer_cli.inputs.labelled import read_labelled
from deer_cli.inputs.rows import Row, sample_rows
from deer_cli.store.files import cached
from deer_cli.text.words import first_words

type Scorer = Callable[[list[str]], dict[str, list[float]]]  # texts -> each detector's scores; higher means machine

DEER, ABLATION = "deer", "RoBERTa-base, plainly fine-tuned"


def deer(model: str) -> Scorer:
    detector = Detector.load(model, device="cpu")
    # A text with no score is never accused.
    return lambda texts: {DEER: [result.score or 0.0 for result in detector.detect_many(texts)]}


def tfidf(rows: Sequence[Row]) -> Scorer:
    words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), min_df=3, sublinear_tf=True)
    model = make_pipeline(words, LogisticRegression(alpha=0.1, class_weight="balanced", max_iter=300))
    model.fit([row.text for row in rows], [row.machine for row in rows])
    return lambda texts: {"TF-IDF, logistic regression": model.decision_function(texts).tolist()}


def openai() -> Scorer:
    classify = partial(load_pipeline("cpu"), top_k=None, function_to_apply="none")

    def margin(text: str) -> float:
        logits = {found["label"]: found["score"] for found in classify(text)}
        return logits["Fake"] - logits["Real"]

    return lambda texts: {"OpenAI's RoBERTa detector": list(map(margin, texts))}


def language_models() -> Scorer:
    def score(texts: list[str]) -> dict[str, list[float]]:
        curvatures, ratios = zip(*zero_shot.score(texts), strict=True)
        return {"Fast-DetectGPT": list(curvatures), "Binoculars": list(ratios)}

    return score


def roberta(rows: Sequence[Row], steps: int) -> Scorer:
    """Fine-tune every weight on batches of four human and four machine texts, cut at 128 tokens."""
    from transformers import AutoModelForSequenceClassification, AutoTokenizer, get_linear_schedule_with_warmup

    torch.manual_seed(0)
    rng, name = Random(0), "FacebookAI/roberta-base"
    tokenize = partial(AutoTokenizer.from_pretrained(name), truncation=True, padding=True, return_tensors="pt")
    model = AutoModelForSequenceClassification.from_pretrained(name, attn_implementation="eager").eval()  # no dropout
    optimizer = torch.optim.AdamW(model.parameters(), 3e-5, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    classes = [[row.text for row in rows if row.machine == machine] for machine in (False, True)]
    for _ in range(steps):
        batch = tokenize([text for texts in classes for text in rng.sample(texts, 4)], max_length=128)
        model(**batch, labels=torch.arange(8) // 4).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()

    @torch.inference_mode()
    def margin(text: str) -> float:
        return float(model(**tokenize(text, max_length=512)).logits[0].diff())

    return lambda texts: {ABLATION: list(map(margin, texts))}


def measure(prepare: Callable[[], Scorer], texts: list[str], path: Path) -> None:
    scorer, started = prepare(), time.perf_counter()
    path.write_text(json.dumps({"scores": scorer(texts), "seconds": (time.perf_counter() - started) / len(texts)}))


def missed(machine: NDArray[np.bool_], scores: NDArray[np.float64]) -> float:
    return 1 - score_metrics(machine, scores)["tpr_at_1_fpr"]


def report(rows: list[Row], runs: list[dict[str, Any]]) -> None:
    machine, files = np.array([row.machine for row in rows]), np.array([Path(row.file).name for row in rows])
    parts = {"all": machine} | {file.split(".")[0]: machine & (files == file) for file in sorted(set(files[machine]))}
    scores = {name: np.array(values) for run in runs for name, values in run["scores"].items()}
    print(f"| detector | AUROC | {' | '.join(f'missed: {part}' for part in parts)} | seconds a text |")
    print("| --- " + "| --: " * (len(parts) + 2) + "|")
    for run in runs:
        for name in run["scores"]:
            auroc = score_metrics(machine, scores[name])["auroc"]
            misses = (missed(machine[~machine | part], scores[name][~machine | part]) for part in parts.values())
            print(f"| {name} | {auroc:.3f} | {' | '.join(f'{miss:.1%}' for miss in misses)} | {run['seconds']:.3f} |")

    def ratio(at: NDArray[np.intp]) -> float:
        misses = {name: missed(machine[at], values[at]) for name, values in scores.items() if name != ABLATION}
        return misses.pop(DEER) / max(min(misses.values()), 1e-9)

    resamples = np.random.default_rng(0).integers(len(rows), size=(300, len(rows)))
    low, high = np.quantile([ratio(at) for at in resamples], [0.025, 0.975])
    print(
        f"\ndeer misses {ratio(np.arange(len(rows))):.2f} times as much as the best outside peer",
        f"(95% bootstrap interval {low:.2f} to {high:.2f}).",
    )


def main(
    training: Path,
    test: Path,
    work: Path,
    model: str = "default",
    humans: int = 500,
    machines: int = 300,
    words: int = 200,
    steps: int = 130,
    peers: str = "tfidf,openai,language-models,roberta",
) -> None:
    pool = [row for row in read_labelled([test]) if len(row.text.split()) >= 50]
    sizes = {False: humans, True: machines}
    rows = [row for label, size in sizes.items() for row in sample_rows([r for r in pool if r.machine == label], size)]
    texts, train = [first_words(row.text, words) for row in rows], read_labelled([training])
    known = {  # peer -> the name of its scores, and how to prepare it
        "tfidf": ("tfidf", partial(tfidf, train)),
        "openai": ("openai", openai),
        "language-models": ("language-models", language_models),
        "roberta": (f"roberta-{steps}", partial(roberta, train, steps)),
    }
    detectors = {f"deer-{Detector.load(model).info.hash}": partial(deer, model)}
    detectors |= dict(known[peer] for peer in peers.split(","))
    folder = work / hashlib.sha256(json.dumps([texts, [row.fingerprint for row in train]]).encode()).hexdigest()[:12]
    paths = [cached(folder / f"{name}.json", partial(measure, prepare, texts)) for name, prepare in detectors.items()]
    report(rows, [json.loads(path.read_text()) for path in paths])


if __name__ == "__main__":
    typer.run(main)
