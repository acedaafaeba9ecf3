"""Verdicts on texts built from labelled data: with typos, very long, and with a machine passage inside.

python benchmarks/stress.py LABELLED_DATA
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from random import Random
from statistics import fmean

import typer

from deer_cli import Detector, Result, Verdict
from deer_cli.evaluation.perturbations import Perturbation
from deer_cli.inputs.labelled import read_labelled
from deer_cli.inputs.rows import Row


def join_texts(rows: list[Row], words: int, rng: Random) -> list[list[Row]]:
    """Gather rows of one source into documents of at least `words` words. No row is used twice."""
    documents, open_ones = [], defaultdict(list)
    for row in rng.sample(rows, len(rows)):
        parts = open_ones[row.source, row.domain]
        parts.append(row)
        if sum(len(part.text.split()) for part in parts) >= words:
            documents.append(open_ones.pop((row.source, row.domain)))
    return rng.sample(documents, len(documents))


def paragraphs(rows: list[Row]) -> str:
    return "".join(f"{row.text}\n\n" for row in rows)


def accused(results: Iterable[Result]) -> str:
    flags = [result.verdict.accuses for result in results]
    return f"{sum(flags)} of {len(flags)} accused"


def overlap(result: Result, start: int, end: int) -> float:
    """Intersection over union, in characters."""
    both = sum(max(0, min(end, span.end) - max(start, span.start)) for span in result.spans)
    return both / (end - start + sum(span.end - span.start for span in result.spans) - both)


def main(data: list[Path], model: str = "default", documents: int = 100) -> None:
    rng, detector = Random(0), Detector.load(model)
    rows = [row for row in read_labelled(data) if len(row.text.split()) >= 50]
    humans, machines = ([row for row in rows if row.machine == machine] for machine in (False, True))

    clean = [row.text for row in rng.sample(machines, 4 * documents)]
    print("Machine texts:", accused(detector.detect_many(clean)))
    mistyped = (Perturbation.typos.apply(text, 0.05, seed=0) for text in clean)
    print("The same with typos in 5% of words:", accused(detector.detect_many(mistyped)))

    long = join_texts(humans, 5000, rng)[:documents]
    print("Human documents of 5,000 words:", accused(detector.detect_many(map(paragraphs, long))))

    donors = [row for row in machines if len(row.text.split()) >= 200]
    for machine_words, human_words, count in ((200, 1500, documents), (2000, 8000, documents // 5)):
        overlaps, uncertain = [], 0
        for parts in join_texts(humans, human_words, rng)[:count]:
            chosen = rng.choices([row for row in donors if row.domain == parts[0].domain], k=machine_words // 200)
            passage, cut = " ".join(paragraphs(chosen).split()[:machine_words]), rng.randrange(len(parts) + 1)
            before = paragraphs(parts[:cut])
            result = detector.detect(f"{before}{passage}\n\n{paragraphs(parts[cut:])}")
            overlaps.append(overlap(result, len(before), len(before) + len(passage)))
            uncertain += result.verdict == Verdict.UNCERTAIN
        found = [value for value in overlaps if value]
        print(
            f"{machine_words:,} machine words in {human_words:,} human: {len(found)} of {len(overlaps)} found,",
            f"with overlap {fmean(found or [0]):.2f}, and {uncertain} uncertain",
        )


if __name__ == "__main__":
    typer.run(main)
