#!/usr/bin/env python3
"""Times `gpudoctor compare` on constructed clusters, beside Python's json reading the same files.

Usage: bench/cluster.py GPUDOCTOR [FOLDER]. Needs 1.6 GB of temporary space; a FOLDER is used instead, and kept.
Exits 1 when a target is missed.
"""

import base64
import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

CAPTURED = Path(__file__).parent.parent / "fixtures/healthy/hopper-captured.json"
TESTS = ["ptx-launch", "fp16", "bf16", "tensor-core", "attention", "cublas-fp32", "cublas-fp16", "cublas-bf16"]
PEER = "import json, pathlib, sys\nfor path in pathlib.Path(sys.argv[1]).iterdir(): json.loads(path.read_bytes())"
ROUNDS = 3


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float


def template() -> str:
    """The captured machine with eight GPUs and self-tests. Words in capitals stand for what is each node's own."""
    machine = json.loads(CAPTURED.read_text())["machine"]
    gpu = machine["gpus"]["value"][0]
    gpu["free_bytes"]["value"] = machine["limits"]["tmp_free_bytes"]["value"] = "FREE"
    machine["limits"]["ram_bytes"]["value"] = "RAM"
    uuids = [f"GPU-SERIAL-0000-4000-8000-{index:012}" for index in range(8)]
    machine["gpus"]["value"] = [{**gpu, "index": index, "uuid": uuid} for index, uuid in enumerate(uuids)]
    machine["driver"]["cards"]["value"] *= 8
    machine["driver"]["start"] = {"state": "known", "value": {"status": "ok", "devices": uuids}, "source": "cuInit"}
    machine["env"]["NVIDIA_VISIBLE_DEVICES"] = ",".join(uuids)
    tests = [{"name": name, "status": "passed", "gpu": index, "detail": ""} for name in TESTS for index in range(8)]
    snapshot = {"schema_version": 1, "node": "NODE", "origin": "constructed", "machine": machine, "self_tests": tests}
    return json.dumps(snapshot, indent=2)


def node(text: str, number: int, count: int) -> tuple[str, str]:
    """A node's identity and its snapshot. Three nodes in a thousand are odd, each in its own way."""
    name = f"n{number:05}"
    place = {"name": name, "host": name, "job": "7.0", "rank": number, "ranks": count, "nodes": count}
    identity = json.dumps({**place, "node_list": f"n[00000-{count - 1:05}]"})
    text = text.replace('"NODE"', identity).replace("SERIAL", f"{number:08x}")
    text = text.replace('"FREE"', str(10**11 + number * 10**6)).replace('"RAM"', str(2**41 - number * 4096))
    oddities = {17: ("580.178.04", "550.54.15"), 400: ("2.11.0+cu130", "2.10.0+cu130"), 731: ("settled", "failed")}
    return identity, text.replace(*oddities.get(number % 1000, ("NODE", "NODE")))


def as_lines(number: int, identity: str, text: str) -> list[str]:
    """What `snapshot --form lines` prints."""
    packed = base64.b64encode(gzip.compress(json.dumps(json.loads(text), separators=(",", ":")).encode(), 6)).decode()
    parts = [packed[at : at + 800] for at in range(0, len(packed), 800)]
    lead = f"@gpudoctor-node n{number:05} {number:012x}"
    return [f"{lead} started {identity}\n"] + [f"{lead} {n}/{len(parts)} {part}\n" for n, part in enumerate(parts, 1)]


def construct(folder: Path, count: int) -> None:
    """The cluster as files; as one stream in which all nodes take turns; and with no two nodes alike."""
    text, streams = template(), []
    (folder / "files").mkdir(parents=True)
    with (folder / "unlike").open("w") as unlike:
        for number in range(count):
            identity, snapshot = node(text, number, count)
            (folder / f"files/{number}.json").write_text(snapshot)
            streams.append(as_lines(number, identity, snapshot))
            own = snapshot.replace("/usr/local/sbin", f"/scratch/{number}/bin")
            unlike.writelines(as_lines(number, identity, own))
    with (folder / "stream").open("w") as stream:
        stream.writelines(line for turn in zip_longest(*streams, fillvalue="") for line in turn)


def measure(command: list[str], expected: str) -> Cost:
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    output = child.stdout.read() if child.stdout else ""
    _, _, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    if expected not in output or output.count("\n") > 45:
        sys.exit(f"{' '.join(command)} did not say `{expected}` within one screen:\n{output}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def median(costs: list[Cost]) -> Cost:
    seconds = statistics.median(cost.seconds for cost in costs)
    return Cost(seconds, statistics.median(cost.cpu_seconds for cost in costs), max(cost.megabytes for cost in costs))


def race(doctor: str, folder: Path, count: int) -> dict[str, Cost]:
    if not (folder / "stream").exists():
        # In another process, because a child's peak memory starts from its parent's.
        if (child := os.fork()) == 0:
            construct(folder, count)
            os._exit(0)
        os.waitpid(child, 0)
    usual = f"{count}: {count - 3 * count // 1000} alike"
    pipeline = ["sh", "-c", 'cat "$1" | "$0" compare -', doctor]
    commands = {
        "`compare FOLDER`": ([doctor, "compare", str(folder / "files")], usual),
        "`compare -`, joined JSON": (["sh", "-c", 'cat "$1"/* | "$0" compare -', doctor, str(folder / "files")], usual),
        "`compare -`, interleaved lines": ([*pipeline, str(folder / "stream")], usual),
        "`compare -`, no two nodes alike": ([*pipeline, str(folder / "unlike")], f"{count - 1} odd"),
        "Python's `json.loads` on the folder": ([sys.executable, "-c", PEER, str(folder / "files")], ""),
    }
    rounds = [{name: measure(*command) for name, command in commands.items()} for _ in range(ROUNDS)]
    return {name: median([costs[name] for costs in rounds]) for name in commands}


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[2] if len(sys.argv) == 3 else scratch)
        small, large = (race(os.path.abspath(sys.argv[1]), folder / str(count), count) for count in (1000, 10_000))
    print("| Command | 1,000 nodes | CPU | 10,000 nodes | CPU | Growth | Memory |\n|---|---|---|---|---|---|---|")
    missed = []
    for name, few in small.items():
        many = large[name]
        times = [f"{seconds:.2f} s" for cost in (few, many) for seconds in (cost.seconds, cost.cpu_seconds)]
        print("| " + " | ".join([name, *times, f"{many.seconds / few.seconds:.1f}", f"{many.megabytes:.0f} MB"]) + " |")
        if name.startswith("`compare") and (
            few.seconds >= 2 or many.seconds > 12 * few.seconds or many.megabytes >= 500
        ):
            missed.append(name)
    if missed:
        sys.exit(f"Missed 2 s, 12 times or 500 MB: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
