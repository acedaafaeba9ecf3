import itertools
import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from deer_cli import Detector
from deer_cli.detection.scan import scan
from deer_cli.engines import devices, export, int8
from deer_cli.engines.eager import TorchEngine
from deer_cli.engines.modules import load_head
from deer_cli.engines.select import open_engine
from deer_cli.store.folder import Model
from tests import toys
from tests.conftest import deer, refusal, start

TEXTS = [toys.text(label, words=words) for label in toys.VOICES for words in (5, 55, 140, 400)] + ["", "1 2 " * 50]


def windows(engine):
    return [window for text in TEXTS for window in engine.windower.windows(engine.windower.tokenize([text])[0])]


def states(engine):
    return np.stack([encoded.state for encoded in engine.run(windows(engine))])


@pytest.fixture
def reference(model):
    return TorchEngine(Model.open(model), "cpu", torch.float32)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DEER_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache/engines"


@settings(max_examples=20)
@given(st.lists(st.sampled_from(TEXTS), max_size=12))
def test_a_score_is_the_same_alone_and_in_any_company(detector, texts):
    assert [result.score for result in detector.detect_many(texts)] == [detector.detect(t).score for t in texts]


def test_threads_may_share_a_detector(detector):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detector.detect, TEXTS)) == [detector.detect(text) for text in TEXTS]


@pytest.mark.parametrize("text", [TEXTS[1], ""])
def test_detect_many_is_lazy(detector, text):
    results = detector.detect_many(itertools.repeat(text))
    assert [result.id for result in itertools.islice(results, 3)] == ["0", "1", "2"]


def test_the_compiled_graphs_give_the_torch_models_answers(detector, reference, model):
    expected = states(reference)
    assert detector.engine.name == "cpu int8"
    assert export._relative_error(states(detector.engine), expected) < 0.05
    np.testing.assert_allclose(states(open_engine(Model.open(model), exact=True)), expected, atol=1e-4)
    logits = load_head(Model.open(model))(torch.from_numpy(expected))[0]
    np.testing.assert_allclose([routed.logit for routed in detector._head(list(expected))], logits, atol=1e-4)


def test_rounding_never_decides_an_accusation(model):
    quick, exact = Detector.load(model), Detector.load(model, exact=True)
    text = toys.text("machine", words=140)
    logits = [quick._head([next(scan(each.engine, [(None, text)]))[1].state])[0].logit for each in (quick, exact)]
    assert quick.detect(text).score != exact.detect(text).score
    between = replace(quick.thresholds, band_starts=(), band_logits=(sum(logits) / 2,), peak_logit=np.inf)
    quick.thresholds = exact.thresholds = between
    assert quick.detect(text) == exact.detect(text)


@pytest.mark.parametrize(("limit", "name", "tolerance"), [(64, "cpu int8", 0.05), (20, "cpu float32", 1e-4)])
def test_int8_that_saturates_gives_way(model, reference, empty_cache, monkeypatch, limit, name, tolerance):
    def saturate(encoder, samples, largest):
        int8.quantize(encoder, samples, largest)
        for module in encoder.modules():
            if isinstance(module, int8.Int8Linear):
                module.weight.clamp_(-limit, limit)

    monkeypatch.setattr(export, "quantize", saturate)
    engine = open_engine(Model.open(model))
    assert engine.name == name
    assert export._relative_error(states(engine), states(reference)) < tolerance


def test_an_encoder_that_cannot_be_exported_runs_on_torch(model, empty_cache, monkeypatch):
    monkeypatch.setattr(torch.onnx, "export", lambda *args, **options: 1 / 0)
    assert isinstance(open_engine(Model.open(model)), TorchEngine)


def test_a_damaged_engine_is_rebuilt(model, detector, tmp_path, monkeypatch):
    shutil.copytree(os.environ["DEER_CACHE_DIR"], tmp_path / "cache")
    monkeypatch.setenv("DEER_CACHE_DIR", str(tmp_path / "cache"))
    (weights,) = tmp_path.glob(f"cache/engines/encoder-{detector.model.encoder_hash}*/int8*.data")
    weights.write_bytes(weights.read_bytes()[:100])
    assert Detector.load(model).detect(TEXTS[2]) == detector.detect(TEXTS[2])


def test_a_killed_build_and_two_first_runs_leave_a_sound_cache(model, detector, essay, empty_cache):
    args = ["detect", essay, "--model", model, "--format", "jsonl"]
    with start(*args) as killed:
        while not list(empty_cache.glob(".encoder*.partial")) and killed.poll() is None:
            time.sleep(0.01)
        killed.kill()
    outputs = [process.communicate() for process in [start(*args), start(*args)]]
    assert [json.loads(out)["score"] for out, _ in outputs] == [detector.detect(essay.read_text()).score] * 2
    (note,) = "".join(notes for _, notes in outputs).splitlines()
    assert note.startswith("Compiling")
    assert not list(empty_cache.glob("*.partial"))


@pytest.mark.parametrize("command", ["--help", "detect", "eval"])
def test_torch_is_not_imported_once_the_engine_is_built(model, detector, essay, lab, command):
    extra = {"detect": [essay, "--model", model], "eval": ["--data", lab / "test.jsonl", "--model", model]}
    device = "cpu" if torch.cuda.is_available() else "auto"
    process = start(command, *extra.get(command, []), python=["-X", "importtime"], env={"DEER_DEVICE": device})
    imported = {line.rpartition("|")[2].strip() for line in process.communicate()[1].splitlines()}
    assert process.returncode == 0
    assert "typer" in imported
    assert not imported & {"torch", "transformers", "huggingface_hub", "requests"}


def test_onnx_runtime_is_loaded_only_with_its_telemetry_off():
    package = Path(devices.__file__).parents[1]
    importers = [path for path in package.rglob("*.py") if "import onnxruntime" in path.read_text()]
    assert [path.name for path in importers] == ["runtime.py"]
    source = importers[0].read_text()
    assert source.index('os.environ["ORT_DISABLE_TELEMETRY"] = "1"') < source.index("import onnxruntime")


def test_batches_are_sorted_and_padding_changes_nothing(reference):
    alone = [reference.run([window])[0] for window in windows(reference)]
    for together, expected in zip(reference.run(windows(reference)), alone, strict=True):
        np.testing.assert_allclose(together.state, expected.state, atol=1e-4)
        np.testing.assert_allclose(together.token_logits, expected.token_logits, atol=1e-3)


def test_running_out_of_memory_shrinks_the_batch(reference):
    expected, sizes = states(reference), []

    def small_card(module, inputs):
        sizes.append(inputs[0].numel())
        if sizes[-1] > 200:
            raise torch.OutOfMemoryError

    reference.encoder.register_forward_pre_hook(small_card)
    np.testing.assert_allclose(states(reference), expected, atol=1e-4)
    assert sizes[0] > 200 >= sizes[-1]


def test_half_precision_is_close_and_an_overflow_falls_back(model, reference):
    half = TorchEngine(Model.open(model), "cpu", torch.float16)
    assert export._relative_error(states(half), states(reference)) < 0.02
    half.encoder.backbone.embeddings.LayerNorm.weight.mul_(1e5)
    np.testing.assert_allclose(states(half), states(reference), atol=1e-4)


def test_auto_takes_cuda_when_the_driver_and_torch_have_it(monkeypatch):
    monkeypatch.setattr(devices, "_driver_has_device", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert devices._torch_has_cuda() == bool(torch.version.cuda)
    monkeypatch.setattr(devices, "_torch_has_cuda", lambda: True)
    assert [devices.resolve_device(name) for name in ("auto", "cuda:1", "cpu")] == ["cuda", "cuda:1", "cpu"]


def test_an_absent_device_is_named(model, essay):
    assert "cuda:99 is not available" in refusal("detect", essay, "--model", model, "--device", "cuda:99")
    assert "Unknown device" in refusal("detect", essay, "--model", model, "--device", "tpu", status=2)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_chain_on_a_gpu_agrees_with_the_cpu(train_args, lab, tmp_path):
    deer(*train_args, "-o", tmp_path / "a", "--device", "cuda")
    deer(
        "route-train",
        "--model",
        tmp_path / "a",
        "--data",
        lab / "train.jsonl",
        "-o",
        tmp_path / "b",
        "--device",
        "cuda",
    )
    law = toys.write_jsonl(tmp_path / "law.jsonl", toys.rows(50, ["law"]))
    deer("add-domain", "law", "--model", tmp_path / "b", "--data", law, "-o", tmp_path / "c", "--device", "cuda")
    gpu, cpu = (Detector.load(tmp_path / "c", device=device).detect_many(TEXTS[:8]) for device in ("cuda", "cpu"))
    np.testing.assert_allclose([result.score for result in gpu], [result.score for result in cpu], atol=0.02)
