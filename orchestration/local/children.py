"""Processes and threads that end with this process, however it ends."""

import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO

from orchestration.common.errors import UpkeepError
from orchestration.common.redaction import describe
from orchestration.local import process_groups

_SECONDS_FOR_A_THREAD = 20


class PartEndedError(UpkeepError):
    """A part that should run for ever has ended."""


class Children:
    def __init__(self, environment: Mapping[str, str], temporary_folder: str) -> None:
        self._environment = environment
        self._by_name: dict[str, subprocess.Popen[bytes]] = {}
        self._threads: dict[str, threading.Thread] = {}
        self._errors: dict[str, str] = {}
        self._stopping = threading.Event()
        self._stopper = subprocess.Popen(
            [sys.executable, "-I", "-S", process_groups.__file__, temporary_folder],
            stdin=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def start(self, name: str, command: Sequence[object]) -> None:
        # Each child leads its own process group, so that the runs which it starts stop with it.
        self._by_name[name] = process = subprocess.Popen(
            list(map(str, command)),
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        print(process.pid, file=self._stopper.stdin, flush=True)
        threading.Thread(target=self._relay, args=[process.stdout], daemon=True).start()

    def start_thread(self, name: str, run_until: Callable[[threading.Event], None]) -> None:
        def run() -> None:
            try:
                run_until(self._stopping)
            except Exception as error:
                self._errors[name] = describe(error)

        self._threads[name] = threading.Thread(target=run, daemon=True)
        self._threads[name].start()

    def require_alive(self) -> None:
        for name, thread in self._threads.items():
            if not thread.is_alive():
                raise PartEndedError(f"{name} ended: {self._errors.get(name, 'see above')}")
        for name, process in self._by_name.items():
            if process.poll() is not None:
                raise PartEndedError(f"{name} ended with status {process.returncode}; see above")

    def close(self) -> None:
        self._stopping.set()
        processes = self._by_name.values()
        process_groups.stop_groups(
            [each.pid for each in processes], reap=lambda: [each.poll() for each in processes]
        )
        self._stopper.kill()
        self._stopper.communicate()
        for thread in self._threads.values():
            thread.join(_SECONDS_FOR_A_THREAD)

    def _relay(self, output: IO[bytes]) -> None:
        """Leaves out the steps of runs, which the UI shows, and the tracebacks of being stopped."""
        for line in output:
            if b" - DEBUG - " not in line and not self._stopping.is_set():
                with suppress(OSError):  # the pipe must be drained even with the terminal gone
                    print(line.decode(errors="replace"), end="", file=sys.stderr, flush=True)
