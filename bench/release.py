"""The last release's programs, for measuring beside them."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from harness import product
from harness.last_release import LAST_VERSION, last_release
from harness.product import run

VERSION = LAST_VERSION


@functools.cache
def program(name: str) -> Path:
    """Such as "memprofctl"."""
    return last_release() / "bin" / name


class Daemon(product.Daemon):
    """The release's daemon, asked through the release's client."""

    @property
    def argv(self) -> list[str]:
        return [str(program("memprofd")), *super().argv[1:]]

    def ctl(self, *args: object, **options: Any) -> Any:
        return run(program("memprofctl"), "--socket", self.socket, *args, **options)
