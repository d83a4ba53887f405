"""Default training runs, timed from the command's start, then scored on 500 fresh episodes.

Usage: python benchmarks/training.py TASK SEED...   Finished rows are kept and skipped.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

RESULTS = Path(__file__).parent / "results" / "training.json"
COMMAND = str(Path(sys.executable).with_name("sim2arm"))
TARGETS = {"stack": 0.9, "lift": 0.95}


def strict_success(policy: Path) -> dict:
    flags = ["--episodes", "500", "--seed", "1", "--json"]
    score = json.loads(subprocess.check_output([COMMAND, "evaluate", policy, *flags]))
    return {"strict": score["strict_success"], "interval": [round(x, 3) for x in score["interval"]]}


def measure(task: str, seed: str) -> dict:
    run, memory = Path("runs", f"benchmark-{task}-{seed}"), []
    with tempfile.TemporaryDirectory() as empty_cache:
        started = time.time()
        train = psutil.Popen(
            [COMMAND, "train", "--task", task, "--seed", seed, "--run-dir", run],
            env=os.environ | {"NUMBA_CACHE_DIR": empty_cache},
        )
        while train.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [train, *train.children(recursive=True)]
                memory.append(round(sum(each.memory_info().rss for each in family) / 1e9, 2))
            time.sleep(1)
    row = {
        "command_s": round(time.time() - started),
        "policy_saved_s": round((run / "policy.safetensors").stat().st_mtime - started),
        "peak_rss_gb": max(memory),
        "rss_gb_each_30_s": memory[30::30],
        "vision": strict_success(run / "policy.safetensors"),
        "teacher": strict_success(run / "teacher.safetensors"),
    }
    for policy in [
        *sorted(run.glob("checkpoints/*/policy.safetensors")),
        run / "policy.safetensors",
    ]:
        if strict_success(policy)["strict"] >= TARGETS[task]:
            return row | {"time_to_target_s": round(policy.stat().st_mtime - started)}
    return row


if __name__ == "__main__":
    task, *seeds = sys.argv[1:]
    rows = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for seed in seeds:
        if f"{task}/{seed}" not in rows:
            rows[f"{task}/{seed}"] = measure(task, seed)
            RESULTS.write_text(json.dumps(rows, indent=1) + "\n")
