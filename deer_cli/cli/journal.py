"""A results file that survives a kill or a full disk.

Rows go to `NAME.partial`, which becomes `NAME` when the run ends. Every few seconds a record beside it notes how many
rows are safely on disk, and what they were made from. Resuming drops whatever came after that.
"""

import hashlib
import os
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

import msgspec
from filelock import FileLock, Timeout

from deer_cli.cli.output import partial_path
from deer_cli.detection.result import Result, Verdict
from deer_cli.errors import DeerError, UsageError, first_line
from deer_cli.inputs.documents import Document
from deer_cli.progress import log
from deer_cli.store.files import atomic

SAVE_SECONDS = 2.0
_WORTH_KEEPING = 1000  # rows; a shorter unfinished run is started again without asking


class _Record(msgspec.Struct):
    job: dict[str, str]  # what must not change -> its fingerprint
    size: int  # bytes of results
    digest: str  # of the documents done, which is all that can be known of a pipe
    tally: dict[Verdict, int]


class Journal:
    def __init__(self, output: Path, job: dict[str, str], *, resume: bool) -> None:
        self.output, self.partial, self.resume = output.resolve(), partial_path(output), resume
        self.record_path = self.output.with_name(f".{self.output.name}.resume")
        self.job = job
        self.digest = hashlib.sha256()
        self.tally: Counter[Verdict] = Counter()

    @contextmanager
    def open(self, documents: Iterator[Document], encoding: str) -> Iterator[TextIO]:
        """Take the documents that are already done off `documents`, and yield the stream for the rest."""
        self.output.parent.mkdir(parents=True, exist_ok=True)
        with self._locked():
            self._recover(documents)
            try:
                with self.partial.open("a", encoding=encoding) as self.stream:
                    if self.output.exists():
                        shutil.copymode(self.output, self.partial)
                    self._save()
                    yield self.stream
                    self._save()
            except OSError as error:
                raise DeerError(
                    f"Cannot write {self.partial} ({first_line(error)}); put that right, then repeat with --resume."
                ) from error
            self.partial.replace(self.output)
            if not self.resume:  # otherwise it stays, so that repeating the command repeats no work
                self.record_path.unlink()

    def follow(self, judged: Iterable[tuple[Document, Result]]) -> Iterator[tuple[Document, Result]]:
        """A result counts as written once the next is asked for."""
        next_save = time.monotonic() + SAVE_SECONDS
        for document, result in judged:
            yield document, result
            self._absorb(document)
            self.tally[result.verdict] += 1
            if time.monotonic() >= next_save:
                self._save()
                next_save = time.monotonic() + SAVE_SECONDS

    @contextmanager
    def _locked(self) -> Iterator[None]:
        path = self.record_path.with_suffix(".lock")
        try:
            lock = FileLock(path).acquire(blocking=False)
        except Timeout:
            raise UsageError(f"Another deer is writing {self.output}; wait for it, or give -o another file.") from None
        try:
            with lock:
                yield
        finally:
            path.unlink(missing_ok=True)

    def _recover(self, documents: Iterator[Document]) -> None:
        old, unfinished = self._read_record(), self.partial.exists()
        done = sum(old.tally.values()) if old else 0
        if not self.resume and unfinished and done >= _WORTH_KEEPING:
            raise UsageError(
                f"{self.partial} holds {done:,} results; go on with --resume, or delete it to start again."
            )
        kept = self.partial if unfinished else self.output
        if not (self.resume and kept.exists() and kept.stat().st_size) or (unfinished and not done):
            self.record_path.unlink(missing_ok=True)
            self.partial.unlink(missing_ok=True)
            return
        again = f"delete {kept} to start again"
        if old is None:
            raise UsageError(f"{kept} has no run to resume; give -o another file, or {again}.")
        if kept.stat().st_size < old.size or (not unfinished and kept.stat().st_size != old.size):
            raise UsageError(f"{kept} has been edited since it was written; {again}.")
        changed = [name for name, value in self.job.items() if old.job.get(name) != value]
        for document in islice(documents, 0 if changed else done):
            self._absorb(document)
        if changed or self.digest.hexdigest() != old.digest:
            raise UsageError(f"The {[*changed, 'input'][0]} has changed since that run; restore it, or {again}.")
        log.info("Resuming after %s documents.", f"{done:,}")
        os.truncate(kept.replace(self.partial), old.size)
        self.tally.update(old.tally)

    def _read_record(self) -> _Record | None:
        try:
            return msgspec.json.decode(self.record_path.read_bytes(), type=_Record)
        except FileNotFoundError, msgspec.DecodeError:
            return None

    def _absorb(self, document: Document) -> None:
        self.digest.update(f"{document.id}\0{document.text}\0".encode(errors="surrogatepass"))

    def _save(self) -> None:
        self.stream.flush()
        os.fsync(self.stream.fileno())
        size = self.partial.stat().st_size
        with atomic(self.record_path) as scratch:
            scratch.write_bytes(msgspec.json.encode(_Record(self.job, size, self.digest.hexdigest(), self.tally)))
