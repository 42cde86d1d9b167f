"""The last release's programs, for measuring beside them. They are built once from git, with the default options.

MEMPROFD_RELEASE_BIN can name a folder that holds them already, as a shallow clone needs.
"""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any

from harness import product
from harness.product import ROOT, run
from harness.programs import cached

VERSION = "0.1.0"
COMMIT = "acbd867"


def _build(folder: Path) -> None:
    run("git", "-C", ROOT, "archive", "--prefix=source/", "-o", folder / "source.tar", COMMIT)
    run("tar", "-xf", "source.tar", cwd=folder)
    run("cmake", "-S", "source", "-B", "build", "-G", "Ninja", cwd=folder)
    run("cmake", "--build", "build", cwd=folder, timeout=3600)


@functools.cache
def program(name: str) -> Path:
    """Such as "memprofctl"."""
    folder = os.environ.get("MEMPROFD_RELEASE_BIN") or cached("release", [COMMIT], _build) / "build" / "bin"
    return Path(folder) / name


class Daemon(product.Daemon):
    """The release's daemon, asked through the release's client."""

    @property
    def argv(self) -> list[str]:
        return [str(program("memprofd")), *super().argv[1:]]

    def ctl(self, *args: object, **options: Any) -> Any:
        return run(program("memprofctl"), "--socket", self.socket, *args, **options)
