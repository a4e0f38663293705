"""An engine in a process of its own, so that a crash or a hang costs one query and not the run.

The process loads its tables and prints `{"load_ms": ...}`. Then for each line `{"sql", "hot_runs",
"answer_files"}` it saves the first and the last answer as Arrow streams, and prints `{"times_ms": [...]}`
or `{"error": ...}`.
"""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any


class Failure(Exception):
    """Why there is no time: a word or two for the table, and the whole story for the notes below it."""

    def __init__(self, label: str, detail: str) -> None:
        super().__init__(f"{label}: {detail}")
        self.label = label


def confine(threads: int) -> None:
    """Holds an engine to its share of the cores, and offers it first if the machine runs out of memory."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
        Path("/proc/self/oom_score_adj").write_text("1000")


class Worker:
    def __init__(self, command: list[str], threads: int, scratch: Path) -> None:
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"TMPDIR": str(scratch)},
            start_new_session=True,
            preexec_fn=lambda: confine(threads),  # noqa: PLW1509 - no other thread of ours holds a lock
        )

    @property
    def stopped(self) -> bool:
        return self.process.returncode is not None

    def send(self, request: dict[str, object]) -> None:
        # If the process has died, `receive` says how.
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(request), file=self.process.stdin, flush=True)

    def receive(self, timeout_s: float) -> dict[str, Any]:
        replies = self.process.stdout
        assert replies is not None
        if not select.select([replies], [], [], timeout_s)[0]:
            self.stop()
            raise Failure("timed out", f"no reply in {timeout_s:g} s")
        line = replies.readline()
        if not line:
            status = self.process.wait()
            self.kill_group()
            if status == -signal.SIGKILL:
                raise Failure("killed", "by SIGKILL, which is how Linux answers a lack of memory")
            raise Failure("crashed", f"exit status {status}")
        reply: dict[str, Any] = json.loads(line)
        if "error" in reply:
            raise Failure("error", reply["error"])
        return reply

    def stop(self) -> None:
        if not self.stopped:
            self.kill_group()
            self.process.wait()

    def kill_group(self) -> None:
        """Ends the process and any server that it started."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
