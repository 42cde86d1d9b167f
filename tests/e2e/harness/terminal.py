"""Runs memprofctl on a terminal."""

from __future__ import annotations

import contextlib
import fcntl
import os
import struct
import subprocess
import termios

from .product import MEMPROFCTL, PATIENCE, Daemon, environment


def on_terminal(
    daemon: Daemon, *args: object, width: int = 80, typed: str = "", color: bool = False
) -> tuple[int, str]:
    """Its status, and all that appeared."""
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, width, 0, 0))
    argv = [str(word) for word in (MEMPROFCTL, "--socket", daemon.socket, *args)]
    env = environment({"TERM": "xterm", "NO_COLOR": "" if color else "1"})
    with subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        os.write(ours, typed.encode())
        shown = b""
        with contextlib.suppress(OSError):  # which is how a terminal says that its other end has closed
            while chunk := os.read(ours, 65536):
                shown += chunk
        os.close(ours)
        return process.wait(PATIENCE), shown.decode().replace("\r\n", "\n")
