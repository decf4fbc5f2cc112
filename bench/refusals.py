"""Times the refusal of input past each limit, under a memory cap. The time includes making and sending the input."""

import contextlib
import importlib
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
excesses, harness = map(importlib.import_module, ["excesses", "harness"])


def measure(name: str) -> float:
    provoke, cause = excesses.EXCESSES[name]
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(harness.Weir(Path(folder, "weir"))) as weir:
        excesses.start_capped(weir)
        began = time.monotonic()
        refusal = provoke(weir)
        seconds = time.monotonic() - began
        assert cause in refusal, refusal
        status = Path(f"/proc/{weir.process.pid}/status").read_text()
        print(f"{name:28}{seconds * 1000:7.0f} ms{int(status.split('VmHWM:')[1].split()[0]) >> 10:6} MiB at most")
        return seconds


if __name__ == "__main__":
    sys.exit(max(map(measure, excesses.EXCESSES)) >= 1)
