"""Runs the built memprofd and memprofctl."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Iterator, TypeVar

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("MEMPROFD_BUILD", ROOT / "build")).resolve()
MEMPROFD = BUILD / "bin" / "memprofd"
MEMPROFCTL = BUILD / "bin" / "memprofctl"
SAMPLES = ROOT.parent / "shared" / "samples"
LONG = os.environ.get("MEMPROFD_LONG") == "1"
PATIENCE = 120.0  # seconds; only a hang runs into it
USUAL_WAIT = {"MEMPROFD_EXIT_TIMEOUT": ""}

T = TypeVar("T")


class Refusal(AssertionError):
    """memprofctl said why it could not do as it was asked. A crash or a sanitizer's finding is not one."""


# What looking for something raises while it is not there yet: a refused question, a missing member or row, null in
# place of a number, and a file that is absent or half written.
NOT_YET = (Refusal, LookupError, StopIteration, TypeError, ValueError, FileNotFoundError)


def environment(extra: dict[str, str] | None = None) -> dict[str, str]:
    """Ours, without what would lead a program to the user's own daemon or to a symbol server. A profiled
    program's end waits for the daemon however slow that is, unless `extra` is USUAL_WAIT."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("MEMPROFD_", "DEBUGINFOD_"))}
    return kept | {"MEMPROFD_EXIT_TIMEOUT": f"{PATIENCE:.0f}s"} | (extra or {})


def run(*argv: object, status: int | None = 0, env: dict[str, str] | None = None, **options: Any) -> Any:
    """Runs a program to its end and checks its status, unless that is None. Output is text unless text=False."""
    options = {"text": True, "timeout": PATIENCE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    words = [str(word) for word in argv]
    result = subprocess.run(words, env=environment(env), **options)
    if status not in (None, result.returncode):
        complaint = os.fsdecode(result.stderr or "")
        is_refusal = result.returncode == 1 and complaint.startswith("memprofctl: ") and "Sanitizer" not in complaint
        failure = Refusal if is_refusal else AssertionError
        raise failure(f"{' '.join(words)} exited with {result.returncode}:\n{complaint}")
    return result


def ctl(*args: object, **options: Any) -> Any:
    """memprofctl, for the commands that need no daemon."""
    return run(MEMPROFCTL, *args, **options)


def wait_until(condition: Callable[[], T], what: str = "the condition", patience: float = PATIENCE) -> T:
    """Returns the condition's first true value. An error in NOT_YET counts as false, and the last one is shown if the
    wait is in vain. Any other error, such as a failed assert, ends the wait at once."""
    deadline = time.monotonic() + patience
    pause = 0.002
    while True:
        error = None
        try:
            if value := condition():
                return value
        except NOT_YET as raised:
            error = raised
        if time.monotonic() >= deadline:
            raise AssertionError(f"gave up waiting for {what}") from error
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    """A port on loopback that the kernel gives to nobody else. It refuses connections, unless a server that sets
    SO_REUSEADDR is told to listen on it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


class Daemon:
    """A memprofd with its socket, state, snapshots and log in one folder. It can be stopped and started again."""

    def __init__(self, folder: Path, *flags: object, env: dict[str, str] | None = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.socket = folder / "sock"
        self.state = folder / "state"
        self.snapshots = folder / "snapshots"
        self.flags = [str(flag) for flag in flags]
        self.env = env
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Daemon:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def argv(self) -> list[str]:
        places = ["--socket", self.socket, "--state-dir", self.state, "--snapshot-dir", self.snapshots]
        return [str(word) for word in [MEMPROFD, *places, *self.flags]]

    @property
    def pid(self) -> int:
        assert self.process
        return self.process.pid

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def start(self, **options: Any) -> Daemon:
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                self.argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment(self.env), **options
            )
        wait_until(self._serves, "the daemon to serve")
        return self

    def _assert_has_not_died(self) -> None:
        assert not self.process or self.process.poll() is None, f"the daemon ended:\n{self.log}"

    def _serves(self) -> bool:
        """It listens before it has fully started. Once it has closed the probe, that counts against no limit."""
        self._assert_has_not_died()
        with contextlib.suppress(FileNotFoundError, ConnectionError), socket.socket(socket.AF_UNIX) as probe:
            probe.connect(str(self.socket))
            probe.settimeout(PATIENCE)
            probe.shutdown(socket.SHUT_WR)
            while probe.recv(4096):
                pass
            return True
        return False

    def _end(self, how: signal.Signals, expected: int) -> None:
        process, self.process = self.process, None
        if process:
            process.send_signal(how)
            try:
                status = process.wait(PATIENCE)
            finally:
                process.kill()
            assert status == expected, f"the daemon ended with {status}:\n{self.log}"

    def stop(self) -> None:
        """Sends SIGTERM and expects a clean exit, which is also how a sanitizer's finding fails the test."""
        self._end(signal.SIGTERM, 0)

    def kill(self) -> None:
        self._end(signal.SIGKILL, -signal.SIGKILL)

    def restart(self) -> None:
        self.stop()
        self.start()

    def connect(self) -> socket.socket:
        client = socket.socket(socket.AF_UNIX)
        client.connect(str(self.socket))
        client.settimeout(PATIENCE)
        return client

    def ctl(self, *args: object, **options: Any) -> Any:
        try:
            return ctl("--socket", self.socket, *args, **options)
        except Refusal:
            self._assert_has_not_died()
            raise

    def json(self, *args: object, **options: Any) -> Any:
        return json.loads(self.ctl("--json", *args, **options).stdout)

    def push(self, *args: object, service: str = "shop", **options: Any) -> Any:
        return self.json("push", "--service", service, *args, **options)

    def export(self, *args: object) -> bytes:
        return bytes(self.ctl("export", *args, "-o", "-", text=False).stdout)

    def folded(self, *args: object) -> dict[str, int]:
        """The folded export, from "root;...;leaf" to its value."""
        lines = self.export("--format", "folded", *args).decode().splitlines()
        return {stack: int(value) for stack, _, value in (line.rpartition(" ") for line in lines)}

    def total(self, metric: str = "alloc_bytes", *args: object) -> int:
        return sum(self.folded("--metric", metric, *args).values())
