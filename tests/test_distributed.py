import json
import os
import subprocess
import sys

from tests import toys
from tests.conftest import detect

JOB = """
import json, sys, ray
from deer_cli.distributed import detect_dataset

table, model, output = sys.argv[1:]
ray.init(address="local", num_cpus=3, include_dashboard=False, object_store_memory=100_000_000)
assert ray.util.get_node_ip_address() in ("127.0.0.1", "::1")
rows = ray.data.from_items([json.loads(line) for line in open(table)], override_num_blocks=4)
results = detect_dataset(rows, model=model, workers=2).take_all()
json.dump([{**row, "routing": dict(row["routing"])} for row in results], open(output, "w"))
"""


def test_ray_gives_the_results_of_one_process(model, tmp_path):
    texts = [row["text"] for row in toys.rows(20, start=9000)] + ["слово " * 80, "Short."]
    table = toys.write_jsonl(tmp_path / "rows.jsonl", [{"id": f"{n:03}", "text": t} for n, t in enumerate(texts)])
    # Without this file, Ray asks the clouds' metadata services where it runs, even with usage reporting off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    loopback_only = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "HOME": str(tmp_path)}
    command = [sys.executable, "-c", JOB, table, model, tmp_path / "results.json"]
    subprocess.run(command, env=os.environ | loopback_only, check=True, timeout=300)
    results = json.loads((tmp_path / "results.json").read_text())
    assert sorted(results, key=lambda result: result["id"]) == detect(table, "--model", model)
