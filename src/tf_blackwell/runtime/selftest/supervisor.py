"""Runs checks in a worker process, so that an abort or a hang costs only that check."""

import io
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import tf_blackwell
from tf_blackwell.core.logs import diagnose
from tf_blackwell.core.rules import finding
from tf_blackwell.runtime.selftest.check import Target
from tf_blackwell.runtime.selftest.report import CheckResult
from tf_blackwell.runtime.startup.at_import import flags, store

_LOG_BYTES_KEPT = 1 << 15
_SECONDS_TO_DIE = 5
_CACHE_FLAG = re.compile(r"""--\w*(cache_dir|cache_file|load_autotune)\w*=("[^"]*"|'[^']*'|\S*)""")


@dataclass(frozen=True)
class Check:
    """One check: the function to call, as `module:name`, and the worker to call it in."""

    name: str
    function: str
    # Checks that follow one another share a worker, and its `environment`, while this is the same.
    # Importing TensorFlow afresh for each would take longer than all of them together.
    process: str
    environment: Mapping[str, str] = field(default_factory=dict)
    gpu_only: bool = False
    # What it is there to test, if only a GPU uses that. On CPU it can fail, but cannot pass.
    gpu_subject: str | None = None


class Supervisor:
    """Runs checks that see only the GPUs in `uuids` or, with None, what this process sees."""

    def __init__(self, target: Target, uuids: list[str] | None, timeout: float) -> None:
        self._visible = {} if uuids is None else {"CUDA_VISIBLE_DEVICES": ",".join(uuids)}
        self._target = target
        self._timeout = timeout
        self._worker: _Worker | None = None
        self._kernels = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)

    @property
    def has_worker(self) -> bool:
        """Whether a worker is alive. After a failed check, it is if only a number was wrong."""
        return self._worker is not None

    def run(self, check: Check) -> CheckResult:
        started = time.monotonic()
        if self._worker and self._worker.process_name != check.process:
            self._end_worker()
        worker = self._worker = self._worker or _Worker(check, self._environment(check))
        answer = worker.ask(check.function, self._target, self._timeout)
        log, seconds = worker.new_output(), round(time.monotonic() - started, 2)
        detail = answer["detail"]
        if answer["status"] == "passed" and check.gpu_subject and not self._target.capability:
            detail = f"the job is right on CPU, which does not use {check.gpu_subject}"
            return CheckResult(check.name, "skipped", seconds, detail)
        if answer["status"] == "skipped":
            return CheckResult(check.name, "skipped", seconds, detail)
        if answer["status"] == "passed":
            return CheckResult(check.name, "passed", seconds, detail, answer["timings"])

        # After a CUDA error, every later call in that process fails too.
        if not answer.get("sound"):
            self._end_worker()
        if cause := answer.get("cause"):
            findings = [finding(cause, detail)]
        else:
            diagnosed = diagnose(io.BytesIO(log + detail.encode()))
            findings = [found for found in diagnosed if found.severity == "error"]
        if self._visible and not self._target.capability:  # The GPUs were hidden on purpose.
            findings = [found for found in findings if found.id != "no-visible-device"]
        text = log[-_LOG_BYTES_KEPT:].decode(errors="replace")
        return CheckResult(check.name, answer["status"], seconds, detail, {}, text, findings)

    def close(self) -> None:
        self._end_worker()
        self._kernels.cleanup()

    def _end_worker(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None

    def _environment(self, check: Check) -> dict[str, str]:
        """Return the user's variables with this run's caches for theirs, and the check's own."""
        variables = {n: value for n, value in os.environ.items() if n != flags.KERNELS_FOLDER}
        for name in (flags.XLA, flags.TF_XLA):
            if _CACHE_FLAG.search(own := flags.of_user(name)):
                variables[name] = _CACHE_FLAG.sub("", own).strip()
        variables[store.VARIABLE] = self._kernels.name
        variables["CUDA_CACHE_PATH"] = f"{self._kernels.name}/driver"
        return {**variables, **self._visible, **check.environment}


class _Worker:
    def __init__(self, check: Check, variables: Mapping[str, str]) -> None:
        self.process_name = check.process
        self._open = ExitStack()
        # Its own folder, so that no file of the user's is imported or overwritten.
        folder = Path(self._open.enter_context(tempfile.TemporaryDirectory()))
        paths = [str(Path(tf_blackwell.__file__).parents[1]), os.environ.get("PYTHONPATH")]
        environment = {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "PYTHONUNBUFFERED": "1"}
        reading, writing = os.pipe()
        self._answers = self._open.enter_context(os.fdopen(reading, "rb"))
        with (folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "tf_blackwell.runtime.selftest.worker", str(writing)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                cwd=folder,
                env={**variables, **environment},
                pass_fds=[writing],
                start_new_session=True,
            )
        os.close(writing)
        self._log = self._open.enter_context((folder / "log").open("rb"))

    def ask(self, function: str, target: Target, timeout: float) -> dict[str, Any]:
        assert self._process.stdin
        capability = target.capability and str(target.capability)
        request = json.dumps([function, asdict(target.manifest), capability])
        with suppress(BrokenPipeError):
            self._process.stdin.write(f"{request}\n".encode())
        if not select.select([self._answers], [], [], timeout)[0]:
            self._process.send_signal(signal.SIGABRT)  # It then logs where it was.
            self._wait()
            return {"status": "failed", "detail": f"it hung for {timeout:g} seconds"}
        if line := self._answers.readline():
            return dict(json.loads(line))
        status = self._wait() or 0
        ending = f"died: {signal.strsignal(-status)}" if status < 0 else f"exited with {status}"
        return {"status": "failed", "detail": f"the process {ending}"}

    def new_output(self) -> bytes:
        return self._log.read()

    def close(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._wait()
        if self._process.stdin:
            self._process.stdin.close()
        self._open.close()

    def _wait(self) -> int | None:
        """Wait briefly for its exit status: a process stuck inside the driver cannot be killed."""
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(_SECONDS_TO_DIE)
        return None
