"""sweeper's submit rate against `kubectl create -f` on one file of the same pods, on fresh clusters, taking turns.

Needs the programs that tests/install-tools puts in .tools/.
"""

import statistics
import tempfile
from pathlib import Path

from tests.rigs.program import TOOLS, Sweeper

PODS, ROUNDS = 1000, 3
# The trial's spec.json holds the very object that sweeper would submit.
KUBECTL = f"""#!/usr/bin/env python3
import json, subprocess, sys, time
client, count = json.load(open("spec.json"))["client"], int(sys.argv[1])
name, run_time, cpus = client["placeholders"]
pod = json.dumps(client["objects"]["job"]["held"]).replace(run_time, "0ms").replace(cpus, "1")
with open("pods.json", "w") as file:
    file.writelines(pod.replace(name, f"pod-{{number}}") + "\\n" for number in range(count))
began = time.monotonic()
kubectl = ["{TOOLS}/conda/bin/kubectl", "--cache-dir=cache"]
subprocess.run([*kubectl, "create", "--validate=false", "-f", "pods.json"], check=True)
print(f"TIER_N={{count}}\\nSUBMIT_TPUT_JPS={{count / (time.monotonic() - began)}}")
"""


def rate(with_kubectl: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kubectl.py").write_text(KUBECTL)
        script = ["--script", "kubectl.py"] if with_kubectl else []
        return (
            Sweeper(folder, "run", "--build", TOOLS / "kubernetes", "--tiers", PODS, "--remote-dir", folder, *script)
            .exits(0)
            .metrics["SUBMIT_TPUT_JPS"]
        )


if __name__ == "__main__":
    ours, theirs = map(statistics.median, zip(*((rate(False), rate(True)) for _ in range(ROUNDS)), strict=True))
    print(f"submit rate: {ours:.0f} against kubectl's {theirs:.0f} pods/s, {ours / theirs:.2f}x (target: 1x or more)")
