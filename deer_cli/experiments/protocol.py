"""Which rows an experiment trains and tests on: some domains are sources, and the others are left out (section 4.1)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from deer_cli.errors import DeerError, UsageError
from deer_cli.inputs import mage
from deer_cli.inputs.rows import Row, balanced_sample, split_rows
from deer_cli.progress import log

_TRAINING_ROWS, _VALIDATION_ROWS, _TEST_ROWS = 2000, 748, 4800  # at most, of each domain, as in table 5
_TEST_SHARE, _VALID_SHARE = 0.2, 0.125  # held out when those rows are not given


@dataclass(frozen=True)
class Protocol:
    """Every part is balanced within each domain, and is the same for all seeds."""

    sources: tuple[str, ...]
    unseen: tuple[str, ...]
    focus: str  # the unseen domain that is perturbed, shortened and added
    train: list[Row]
    valid: list[Row]
    test: list[Row]
    to_encode: list[Row]  # the training rows for experiments on encoder states
    to_add: list[Row]  # training rows of the focus domain

    @property
    def focus_test(self) -> list[Row]:
        return [row for row in self.test if row.domain == self.focus]


def mage_protocol(data_dir: Path | None, focus: str | None, limit: int | None) -> Protocol:
    sizes = dict.fromkeys(mage.SOURCE_DOMAINS + mage.UNSEEN_DOMAINS, _TRAINING_ROWS)
    train = mage.load_mage("train", data_dir, sizes=sizes)
    valid, test = (mage.load_mage(split, data_dir) for split in ("valid", "test"))
    return corpus_protocol(train, valid, test, mage.UNSEEN_DOMAINS, focus, limit)


def corpus_protocol(
    train: Sequence[Row],
    valid: Sequence[Row] | None,
    test: Sequence[Row] | None,
    unseen: Sequence[str],
    focus: str | None,
    limit: int | None,
) -> Protocol:
    """`limit` caps each domain's test rows, and the other rows that are encoded whole in proportion."""
    if test is None:
        train, test = split_rows(train, _TEST_SHARE, seed=0)
    if valid is None:
        train, valid = split_rows(train, _VALID_SHARE, seed=0)
    tested = {row.fingerprint for row in test}
    train, valid = ([row for row in rows if row.fingerprint not in tested] for rows in (train, valid))

    sources, unseen = _divide_domains(train, test, unseen)
    focus = focus.strip().lower() if focus else unseen[0]
    if focus not in unseen:
        raise UsageError(f"--focus must be an unseen domain; use one of {', '.join(unseen)}.")
    log.info("Source domains: %s. Unseen: %s.", ", ".join(sources), ", ".join(unseen))

    def draw(rows: Sequence[Row], domains: Sequence[str], size: int, what: str | None = None) -> list[Row]:
        sample = balanced_sample(rows, dict.fromkeys(domains, size))
        if what and (lacking := sorted(set(domains) - {row.domain for row in sample})):
            raise DeerError(
                f"The {what} rows of {lacking[0]} lack human or machine text; add some, or drop the domain."
            )
        return sample

    size = limit or _TEST_ROWS
    training = draw(train, sources, _TRAINING_ROWS, "training")
    return Protocol(
        sources=sources,
        unseen=unseen,
        focus=focus,
        train=training,
        valid=draw(valid, sources, min(_VALIDATION_ROWS, max(2, size // 2)), "validation"),
        test=draw(test, sources + unseen, size, "test"),
        to_encode=draw(training, sources, size),
        to_add=draw(train, [focus], min(_TRAINING_ROWS, 2 * size)),
    )


def _divide_domains(
    train: Sequence[Row], test: Sequence[Row], names: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """With no `names`, the domains that only the test rows have are unseen, or else the last third by name."""
    trained, tested = (sorted({row.domain for row in rows}) for rows in (train, test))
    unseen = list(dict.fromkeys(name.strip().lower() for name in names))
    if unknown := [name for name in unseen if name not in tested]:
        raise UsageError(f"There is no domain {unknown[0]!r} to test on; give --unseen one of {', '.join(tested)}.")
    unseen = unseen or [name for name in tested if name not in trained] or trained[2 * len(trained) // 3 :]
    sources = [name for name in trained if name not in unseen]
    if not sources:
        raise UsageError("No domain is left to train on; the data needs a source domain beside the unseen ones.")
    return tuple(sources), tuple(unseen)
