"""The programs of the last release."""

from __future__ import annotations

import os
from pathlib import Path

from .product import ROOT, run
from .programs import cached

LAST_VERSION = "0.1.0"
LAST_COMMIT = "acbd867"


def is_in_history() -> bool:
    """It is not in a shallow clone, or in an archive of the source."""
    return bool(run("git", "-C", ROOT, "cat-file", "-e", LAST_COMMIT, status=None).returncode == 0)


def last_release(target: str = "all") -> Path:
    """A build folder of the last release, made once from git with the default options. MEMPROFD_RELEASE_BIN can name
    the bin folder of such a build instead, as a shallow clone needs."""

    def make(folder: Path) -> None:
        run("git", "-C", ROOT, "archive", "--prefix=source/", "-o", folder / "source.tar", LAST_COMMIT)
        run("tar", "-xf", "source.tar", cwd=folder)
        run("cmake", "-S", "source", "-B", "build", "-G", "Ninja", cwd=folder)
        run("cmake", "--build", "build", "--target", target, cwd=folder, timeout=3600)

    given = os.environ.get("MEMPROFD_RELEASE_BIN")
    return Path(given).parent if given else cached("release", [LAST_COMMIT, target], make) / "build"
