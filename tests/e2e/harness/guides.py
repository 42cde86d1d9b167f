"""Follows a page of docs/guides: types its commands into a shell on a terminal, and compares what they print."""

from __future__ import annotations

import contextlib
import os
import re
import select
import signal
import subprocess
import termios
import time
from pathlib import Path
from typing import Iterator, Mapping

from .product import BUILD, PATIENCE, ROOT, environment

GUIDES = ROOT / "docs" / "guides"
STEP = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
FIGURE = re.compile(r"\b\d[\w.,:-]*(?: (?:[KMGT]i)?B(?:/h)?\b| (?:ms|s|min|h|d)\b)?")
ASKS = re.compile(r"(memprofctl (?!run)|curl )")


def steps(page: str) -> list[tuple[str, str]]:
    """Each command, with the output that the page shows."""
    blocks = re.findall(r"^```console\n(.*?)^```", (GUIDES / page).read_text(), re.M | re.S)
    return [step for block in blocks for step in STEP.findall(block)]


def claims(output: str) -> set[str]:
    """What is the same in every run: source lines, a number that stands alone, and words. Figures vary, and with them
    units and plurals."""
    exact = re.findall(r"\w+\.c(?:pp)?:\d+|^\d+$", output, re.M)
    return {
        *exact,
        *(word.rstrip("es") for word in re.findall(r"[A-Za-z_]+", FIGURE.sub("", output))),
    }


class Shell:
    def __init__(self, process: subprocess.Popen[str], terminal: int, patience: float) -> None:
        self.process, self.terminal, self.patience = process, terminal, patience

    def type(self, command: str) -> tuple[int, str]:
        """Its status and output. The next command finds that status in $?."""
        line = f"{{ {command}\n}} </dev/null; status=$?; printf '\\037%d\\037' $status; (exit $status)"
        print(line, file=self.process.stdin, flush=True)
        printed = b""
        while not (end := re.search(rb"\x1f(\d+)\x1f", printed)):
            assert select.select([self.terminal], [], [], self.patience)[0], f"{command} hangs after {printed!r}"
            printed += os.read(self.terminal, 65536)
        return int(end[1]), printed[: end.start()].decode().replace("\r\n", "\n")


@contextlib.contextmanager
def shell_in(folder: Path, env: dict[str, str], patience: float) -> Iterator[Shell]:
    terminal, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (50, 160))
    streams = {"stdin": subprocess.PIPE, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(["bash"], cwd=folder, env=env, text=True, start_new_session=True, **streams) as process:
        os.close(theirs)
        try:
            shell = Shell(process, terminal, patience)
            yield shell
            shell.type("jobs -rp | xargs -r kill; wait")
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            os.close(terminal)


def follow(page: str, folder: Path, socket: Path, ours: Mapping[str, object] = {}, patience: float = PATIENCE) -> None:
    """`socket` is that of the reader's daemon. If it ends in memprofd/memprofd.sock, a daemon that the page starts
    listens there. `ours` gives the test's own ports and processes for the page's.

    A command must succeed, unless the page goes on to show its status. A question is asked again until its answer
    fits, as a reader takes longer to type than a daemon to start or a process to report."""
    home = str(socket.parents[1])
    env = dict.fromkeys(("XDG_RUNTIME_DIR", "XDG_STATE_HOME"), home) | {"MEMPROFD_SOCKET": str(socket), "NO_COLOR": "1"}
    env |= {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}", "LC_ALL": "C.UTF-8", "TERM": "dumb"}
    script = steps(page)
    with shell_in(folder, environment(env), patience) as shell:
        for (command, shown), (following, _) in zip(script, [*script[1:], ("", "")]):
            for theirs, own in ours.items():
                command, shown = command.replace(theirs, str(own)), shown.replace(theirs, str(own))
            deadline = time.monotonic() + (PATIENCE if ASKS.match(command) else 0)
            while True:
                status, printed = shell.type(command)
                missing = claims(shown) - claims(printed)
                fits = not missing and (status == 0 or following == "echo $?")
                if fits or time.monotonic() > deadline:
                    break
                time.sleep(0.1)
            print(f"$ {command}\n{printed}", end="")
            assert fits, f"{page}: {command} exited with {status}, and did not print {sorted(missing)}"
