"""seccomp filters, made by libseccomp."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any, Iterable

import seccomp

from .product import run


@functools.cache
def system_calls(name: str) -> set[str]:
    """A call, or one of systemd's groups."""
    if not name.startswith("@"):
        return {name}
    lines = [line.strip() for line in run("systemd-analyze", "syscall-filter", name).stdout.splitlines()[1:]]
    return set().union(*(system_calls(line) for line in lines if line and not line.startswith("#")))


def _with_exceptions(default: int, action: int, names: Iterable[str]) -> Any:
    rules = seccomp.SyscallFilter(default)
    for name in names:
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:
            rules.add_rule(action, name)
    return rules


def allowing(names: Iterable[str]) -> Any:
    """It kills for any other call."""
    return _with_exceptions(seccomp.KILL_PROCESS, seccomp.ALLOW, names)


def forbidding(*names: str, action: int = seccomp.KILL_PROCESS) -> Any:
    return _with_exceptions(seccomp.ALLOW, action, names)


def saved(rules: Any, path: Path) -> Path:
    with open(path, "wb") as file:
        rules.export_bpf(file)
    return path
