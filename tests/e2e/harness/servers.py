"""Real nginx and PostgreSQL, each in a folder of its own and on a Unix socket. Neither serves as root."""

from __future__ import annotations

import contextlib
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterator, Sequence

from .product import PATIENCE, Daemon, environment, run, wait_until

NOBODY = pwd.getpwnam("nobody")
# For subprocess.
UNPRIVILEGED: dict[str, Any] = (
    {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
)


def program(name: str) -> Path:
    found = shutil.which(name, path=f"/usr/lib/postgresql/15/bin:{os.environ['PATH']}:/usr/sbin")
    assert found, f"{name} is not installed"
    return Path(found).resolve()


@contextlib.contextmanager
def public_folder() -> Iterator[Path]:
    """A short path that every user can read and write, unlike pytest's own and, perhaps, the build's."""
    with tempfile.TemporaryDirectory(prefix="memprofd-") as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


def expose(daemon: Daemon) -> None:
    """Lets every user reach the daemon's folder. The socket's own mode then decides."""
    for folder in daemon.socket.parents[:2]:
        folder.chmod(0o711)


def children(pid: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@contextlib.contextmanager
def serving(argv: Sequence[object], log: Path, env: dict[str, str] | None, **options: Any) -> Iterator[Any]:
    """Whatever is left of the server's process group is killed at the end."""
    with open(log, "ab") as out:
        process = subprocess.Popen(
            [str(word) for word in argv],
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=out,
            env=environment(env),
            cwd=log.parent,
            start_new_session=True,
            **options,
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def redis_server(folder: Path) -> Path:
    """A link in that folder. The package of Redis's tools has the server too, which tells by its name what it is."""
    link = folder / "redis-server"
    link.symlink_to(program("redis-check-rdb"))
    return link


class Nginx:
    def __init__(self, folder: Path, process: Any) -> None:
        self.folder, self.process = folder, process

    @property
    def log(self) -> str:
        return (self.folder / "nginx.log").read_text(errors="replace")

    @property
    def master(self) -> int:
        """Its pid, which changes with an upgrade; 0 in the midst of one."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            return int((self.folder / "nginx.pid").read_text())
        return 0

    def get(self) -> bytes:
        """The page, which is b"hello"; nothing while the server does not listen."""
        with contextlib.suppress(FileNotFoundError, ConnectionError), socket.socket(socket.AF_UNIX) as client:
            client.settimeout(PATIENCE)
            client.connect(str(self.folder / "nginx.sock"))
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            with client.makefile("rb") as answer:
                return answer.read().partition(b"\r\n\r\n")[2]
        return b""

    def stop(self) -> None:
        self.process.send_signal(signal.SIGQUIT)
        assert self.process.wait(PATIENCE) == 0, self.log


@contextlib.contextmanager
def nginx(
    folder: Path,
    env: dict[str, str] | None = None,
    prefix: Sequence[object] = (),
    detached: bool = False,
    servers: str = "",
) -> Iterator[Nginx]:
    """A master and two workers, in a public folder. As root, the workers become nobody. `prefix` is a command that runs
    the server. Only one that is detached takes an upgrade. `servers` are further server blocks."""
    user = f"user {NOBODY.pw_name} {run('id', '-gn', NOBODY.pw_name).stdout.strip()};" if UNPRIVILEGED else ""
    buffers = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"{user} daemon {'on' if detached else 'off'}; worker_processes 2; pid nginx.pid;\n"
        "error_log nginx.log notice; events {}\n"
        f"http {{ access_log off; {buffers} {servers}\n"
        f"server {{ listen unix:{folder}/nginx.sock; return 200 hello; }} }}\n"
    )
    argv = [*prefix, program("nginx"), "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]
    with serving(argv, folder / "nginx.log", env) as process:
        server = Nginx(folder, process)
        try:
            wait_until(lambda: process.poll() or server.get(), "nginx to serve")
            assert not process.poll(), server.log
            yield server
        finally:
            for pid_file in folder.glob("nginx.pid*") if detached else []:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(os.getpgid(int(pid_file.read_text())), signal.SIGKILL)


class Postgres:
    def __init__(self, folder: Path, process: Any) -> None:
        self.folder, self.process = folder, process

    @property
    def log(self) -> str:
        return (self.folder / "postgres.log").read_text(errors="replace")

    def client(self, name: str, *args: object, **options: Any) -> Any:
        """Runs psql or pgbench."""
        return run(program(name), "-h", self.folder, "-U", "test", *args, "postgres", **options)

    def query(self, sql: str, **options: Any) -> str:
        """Over a connection of its own, for which the server forks."""
        return str(self.client("psql", "-XAtc", sql, **options).stdout.strip())

    def stop(self) -> None:
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(PATIENCE) == 0, self.log


@contextlib.contextmanager
def postgres(
    folder: Path, env: dict[str, str] | None = None, prefix: Sequence[object] = (), **settings: object
) -> Iterator[Postgres]:
    """A new database in a public folder. Under root it runs as nobody, so copy there what it must load. `prefix` is a
    command that runs the server."""
    data = folder / "data"
    initdb = (program("initdb"), "--no-sync", "--no-locale", "-A", "trust", "-U", "test", data)
    run(*initdb, cwd=folder, **UNPRIVILEGED)
    settings = {"listen_addresses": "", "fsync": "off", "jit": "off", "shared_buffers": "16MB"} | settings
    argv = [*prefix, program("postgres"), "-D", data, "-k", folder, *(f"--{k}={v}" for k, v in settings.items())]
    with serving(argv, folder / "postgres.log", env, **UNPRIVILEGED) as process:
        server = Postgres(folder, process)
        wait_until(lambda: process.poll() is not None or "ready to accept" in server.log, "PostgreSQL to serve")
        assert process.poll() is None, server.log
        try:
            yield server
        finally:
            # Its children have process groups of their own, and this ends them at once.
            process.send_signal(signal.SIGQUIT)
            process.wait(PATIENCE)
