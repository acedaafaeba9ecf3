import csv
import json
import os
import subprocess
import sys
from pathlib import Path

from tests import toys


def test_the_documented_pipeline_gives_every_row_a_number(model, detector, tmp_path):
    texts = [toys.text("machine"), toys.text("human"), "", "x = [1, 2]\n" * 40, "Too short,\nand on two lines."]
    with (tmp_path / "test.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "generation"), *((f"row-{at}", text) for at, text in enumerate(texts))])
    page = (Path(__file__).parents[1] / "docs" / "corpora.md").read_text()
    commands = page.partition("## RAID")[2].partition("```sh")[2].partition("```")[0]
    env = {**os.environ, "DEER_MODEL": str(model), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-c", commands], cwd=tmp_path, env=env, check=True)
    expected = [{"id": f"row-{at}", "score": detector.detect(text).score or 0} for at, text in enumerate(texts)]
    assert json.loads((tmp_path / "predictions.json").read_text()) == expected
    assert expected[0]["score"] > 0.5 > expected[1]["score"] > 0 == expected[2]["score"]
