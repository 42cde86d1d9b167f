import contextlib
import itertools
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.product import Daemon, reserved_port  # noqa: E402


@pytest.fixture
def start_daemon():
    """Starts a daemon with the given flags in a new folder. Each must exit cleanly at the end of the test."""
    root = Path(tempfile.mkdtemp(prefix="memprofd-"))  # pytest's own paths can be too long for a socket
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, root)
        yield lambda *flags, **options: stack.enter_context(Daemon(root / str(next(numbers)), *flags, **options))


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def port():
    with reserved_port() as reserved:
        yield reserved
