"""Stands in for a worker. Each run stays as it is until the test moves it on with a file."""

import json
import os
import sys
import time
from pathlib import Path


def main():
    for line in sys.stdin:
        order = json.loads(line)
        work, method = Path(order["work"]), order["settings"]["method"]
        if method in ("cclk", "infonce"):
            (work / "failure.txt").write_text("no MPI library")
            sys.exit(1)
        if method == "fair-infonce":
            print("ImportError: no torch", flush=True)
            os._exit(3)
        while not (work / "finish").exists():
            time.sleep(0.01)
        Path(order["record"]).parent.mkdir(exist_ok=True)
        note = {"gpu": os.environ.get("CUDA_VISIBLE_DEVICES"), "process": os.getpid()}
        (work / "note").write_text(json.dumps(note))
        (work / "note").rename(order["record"])


if __name__ == "__main__":
    main()
