"""Time deer beside its peer, as whole processes with warm caches. Run it on an idle Linux machine.

python benchmarks/speed.py LABELLED_DATA
"""

import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

import typer

from deer_cli.inputs.labelled import read_labelled
from deer_cli.inputs.rows import Row, sample_rows

HERE = Path(__file__).parent
PEER = [sys.executable, HERE / "peer.py"]
OFFLINE = {"HF_HUB_OFFLINE": "1"}  # spares the peer its checks for updates
DETECT_MANY = """
import json, sys
from deer_cli import Detector
texts = (json.loads(line)["text"] for line in open(sys.argv[1]))
for result in Detector.load().detect_many(texts):
    print(result.score)
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str
    notes: str


def run(*command: object, env: dict[str, str] = OFFLINE, repeats: int = 1) -> Run:
    """Return the median run."""
    runs = []
    for _ in range(repeats):
        with TemporaryFile("w+") as out, TemporaryFile("w+") as notes:
            started = time.perf_counter()
            process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=notes, env=os.environ | env)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            out.seek(0)
            notes.seek(0)
            if status:
                raise SystemExit(f"{command} failed:\n{notes.read()[-2000:]}")
            runs.append(Run(seconds, usage.ru_maxrss * 1024 / 1e6, out.read(), notes.read()))
    return sorted(runs)[repeats // 2]


def deer(*args: object, **options: object) -> Run:
    return run(sys.executable, "-m", "deer_cli", *args, **options)


def count_words(table: Path) -> int:
    return sum(len(json.loads(line)["text"].split()) for line in table.read_text().splitlines())


def report(work: str, who: str, measured: Run, note: str = "") -> None:
    print(f"| {work} | {who} | {measured.seconds:.2f} | {measured.megabytes:,.0f} | {note} |", flush=True)


@dataclass
class Bench:
    rows: list[Row]
    folder: Path
    device: str

    def table(self, name: str, rows: list[Row]) -> Path:
        # Dropping the last word makes each row new to the model, so the training commands use all of them.
        records = [{"text": r.text.rsplit(maxsplit=1)[0], "label": ("human", "machine")[r.machine]} for r in rows]
        (self.folder / name).write_text("".join(json.dumps(record) + "\n" for record in records))
        return self.folder / name

    def document(self, words: int) -> Path:
        texts = [row.text for row in Random(0).sample(self.rows, len(self.rows))]
        path = self.folder / f"{words}.txt"
        path.write_text(" ".join(islice((word for text in cycle(texts) for word in text.split()), words)), "utf-8")
        return path

    def beside_peers(self, work: str, path: Path, batch_size: int, repeats: int) -> tuple[Run, Run]:
        stock = run(*PEER, "stock", path, "--device", self.device, "--batch-size", batch_size, repeats=repeats)
        report(work, f"peer, stock pipeline, batch size {batch_size}", stock)
        contenders = {"deer detect": deer("detect", path, repeats=repeats)}
        if self.device == "cpu":
            contenders["peer, tuned"] = run(*PEER, "tuned", path, self.folder, repeats=repeats)
        for who, measured in contenders.items():
            report(work, who, measured, f"{stock.seconds / measured.seconds:.1f}x the stock peer")
        return stock, contenders["deer detect"]

    def one_file(self) -> None:
        self.beside_peers(
            "one 300-word file", self.document(300), batch_size=1, repeats=5 if self.device == "cpu" else 3
        )

    def best_batch(self, path: Path) -> int:
        seconds = json.loads(run(*PEER, "best-batch", path, "--device", self.device).output)
        print(f"The peer's seconds on a sample, by batch size: {seconds}", file=sys.stderr)
        return int(min(seconds, key=seconds.get))

    def many(self, count: int, other_model: str | None = None) -> None:
        rows = list(islice(cycle(sample_rows(self.rows, count)), count))
        # The peer reads only a text's first 512 tokens and deer reads all, so deer is timed on both.
        path, whole = self.folder / "cut.jsonl", self.table("whole.jsonl", rows)
        run(*PEER, "cut", whole, path)
        work = f"{len(rows):,} documents, {count_words(path):,} words"
        stock, command = self.beside_peers(work, path, self.best_batch(path), repeats=1)
        others = {
            "detect_many": run(sys.executable, "-c", DETECT_MANY, path),
            "deer eval": deer("eval", "--data", path),
        }
        for who, measured in others.items():
            report(work, who, measured, f"{measured.seconds / command.seconds - 1:+.0%} on the command")
        uncut = deer("detect", whole)
        note = f"{stock.seconds / uncut.seconds:.1f}x the stock peer, which skips the rest"
        report(f"the same uncut, {count_words(whole):,} words", "deer detect", uncut, note)
        if other_model:
            deer("detect", self.document(300), "--model", other_model, env={})
            other = deer("detect", path, "--model", other_model)
            report(work, "deer detect, other model", other, f"{stock.seconds / other.seconds:.1f}x the stock peer")
        if self.device == "cpu":
            rates = json.loads(run(sys.executable, HERE / "arithmetic.py", path, os.environ["DEER_MODEL"]).output)
            print("{engine}: {tokens:,.0f} tokens a second, of at most {limit:,.0f}".format(**rates), file=sys.stderr)

    def long(self) -> None:
        for words in (100_000, 1_000_000):
            measured = deer("detect", self.document(words))
            report(f"one {words:,}-word document", "deer detect", measured, f"{words / measured.seconds:,.0f} words/s")

    def later_stages(self) -> None:
        classes = ([row for row in self.rows if row.machine == machine] for machine in (False, True))
        rows = [row for members in classes for row in sample_rows(members, 1000, seed=1)]
        path, work = self.table("stages.jsonl", rows), f"{len(rows):,} labelled rows"
        encoding = deer("detect", path)
        report(work, "deer detect: one encoding pass", encoding)
        for command in (["route-train"], ["add-domain", "benchmark"]):
            measured = deer(*command, "--data", path, "-o", self.folder / command[0])
            report(work, f"deer {command[0]}", measured, f"{measured.seconds / encoding.seconds:.2f}x the pass")

    def training(self) -> None:
        """The rate is the command's own, which leaves out loading, validation and calibration."""
        path = self.table("training.jsonl", sample_rows(self.rows, 3000))
        for recipe in ("default", "paper"):
            steps = 10 if self.device == "cpu" else 300
            measured = deer(
                "train", "--data", path, "--recipe", recipe, "--max-steps", steps, "-o", self.folder / recipe
            )
            rate = re.findall(r"(\d+) tokens a second", measured.notes)[-1]
            report(f"{steps} steps of the {recipe} recipe", "deer train", measured, f"{int(rate):,} tokens/s")


def main(
    data: list[Path],
    model: str = "default",
    device: str = "cpu",
    documents: int = 1000,
    parts: str = "one,many,long,stages,training",
    other_model: str | None = None,
) -> None:
    os.environ |= {"DEER_MODEL": model, "DEER_DEVICE": device}
    with TemporaryDirectory() as folder:
        bench = Bench(read_labelled(data), Path(folder), device)
        # These download and compile, outside the timings.
        run(*PEER, *(("export", folder) if device == "cpu" else ("stock", bench.document(300))), env={})
        deer("detect", bench.document(300), env={})
        print("| work | who | seconds | peak MB | |\n| --- | --- | --: | --: | --- |")
        runs = {
            "one": bench.one_file,
            "many": lambda: bench.many(documents, other_model),
            "long": bench.long,
            "stages": bench.later_stages,
            "training": bench.training,
        }
        for part in parts.split(","):
            runs[part]()


if __name__ == "__main__":
    typer.run(main)
