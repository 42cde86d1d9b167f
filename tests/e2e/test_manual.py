"""The installed manual pages and completion, in the real man, bash and zsh."""

import fcntl
import os
import re
import select
import shlex
import subprocess
import termios

import pytest
from harness.operate import small_dump, store
from harness.product import BUILD, MEMPROFD, PATIENCE, ctl, environment, run

CONTROL = re.compile(r"\x1b\[[?\d;]*[A-Za-z]|[\r\a\0]")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    run("cmake", "--install", BUILD, "--prefix", folder)
    return folder


def commands():
    return re.findall(r"^  ([a-z]+)  ", ctl("--help").stdout, re.M)


def flags_in(text):
    return set(re.findall(r"^ +(?:-\w, )?(--[a-z-]+)(?: \S+)?(?:  |$)", text, re.M))


def man(prefix, name):
    env = {"MANPATH": str(prefix / "share/man"), "MANWIDTH": "200", "LC_ALL": "C.UTF-8"}
    result = run("man", "--warnings=w", name, env=env)
    assert result.stderr == ""
    return result.stdout


def test_the_pages_hold_every_word_of_the_help(prefix):
    overview = man(prefix, "memprofctl")
    assert len(commands()) > 20 and all(f"memprofctl-{command}(1)" in overview for command in commands())
    for command in commands():
        own, _, rest = ctl(command, "--help").stdout.partition("Options of every command:")
        page = "".join(man(prefix, f"memprofctl-{command}").split())
        for line in (own + rest.partition("Example:")[2]).splitlines():
            assert "".join(line.split()).removeprefix("Usage:").removeprefix("Options:") in page
    assert flags_in(ctl("--help").stdout) <= set(overview.split())
    page = "".join(man(prefix, "memprofd").split())
    settings = run(MEMPROFD, "--help").stdout.splitlines()
    assert all("".join(line.split()) in page for line in settings if line.startswith("  "))


class Shell:
    """An interactive shell on a terminal. Control-T shows the line so far, and drops it."""

    SET_UP = {
        "bash": """bind 'set completion-query-items -1'; bind 'set page-completions off'
            bind 'set show-all-if-ambiguous on'
            . /usr/share/bash-completion/bash_completion
            show() { echo "<<$READLINE_LINE>>"; READLINE_LINE=; }; bind -x '"\\C-t": show'""",
        "zsh": """fpath=($XDG_DATA_DIRS/zsh/site-functions $fpath); autoload compinit; compinit -u -D
            LISTMAX=1000; unsetopt list_ambiguous always_last_prompt
            show() { print -r "<<$BUFFER>>"; BUFFER=; }; zle -N show; bindkey -e; bindkey '^T' show""",
    }

    def __init__(self, name, prefix, home):
        self.terminal, theirs = os.openpty()
        termios.tcsetwinsize(theirs, (500, 300))
        (home / ".set-up").write_text(self.SET_UP[name])
        env = {"HOME": str(home), "TERM": "vt100", "XDG_DATA_DIRS": str(prefix / "share"), "INPUTRC": "/dev/null"}
        self.process = subprocess.Popen(
            [name, "--norc" if name == "bash" else "-f", "-i"],
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            cwd=home,
            env=environment(env | {"PATH": f"{prefix / 'bin'}:{os.environ['PATH']}", "MEMPROFD_SOCKET": "absent"}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)
        self.type(". ./.set-up; PS1=ready'> '\n", "ready> ")

    def type(self, keys, until):
        os.write(self.terminal, keys.encode())
        shown = b""
        while until.encode() not in shown:
            assert select.select([self.terminal], [], [], PATIENCE)[0], shown
            shown += os.read(self.terminal, 65536)
        return CONTROL.sub("", shown.decode())

    def tab(self, line):
        """What was listed, and the words of the line afterwards."""
        listed, _, line = self.type(f"{line}\t\x14", ">>\r\n").rpartition("<<")
        return listed, shlex.split(line.partition(">>")[0])

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)


@pytest.fixture(params=["bash", "zsh"])
def shell(request, prefix, tmp_path):
    (tmp_path / "dumps").mkdir()
    (tmp_path / "dump of shop").touch()
    shell = Shell(request.param, prefix, tmp_path)
    yield shell
    shell.close()


def test_tab_completes_commands_options_and_values(shell):
    for typed, word in [
        ("memprofctl exp", "export"),
        ("memprofctl help exp", "export"),
        ("memprofctl --sock", "--socket"),
        ("memprofctl --socket top --json exp", "export"),
        ("memprofctl export --form", "--format"),
        ("memprofctl export --format pp", "pprof"),
        ("memprofctl export --format=pp", "--format=pprof"),
        ("memprofctl export --format zz", "zz"),
        ("memprofctl top --where a=b --metric cold", "cold_bytes"),
        ("memprofctl top --sort c", "cum"),
        ("memprofctl top --by lab", "label:"),
        ("memprofctl cold --sort c", "class"),
        ("memprofctl top --since dump", "dump"),
        ("memprofctl top --js", "--json"),
        ("memprofctl merge -o dump\\ ", "dump of shop"),
        ("memprofctl push one --label a=b dump\\ ", "dump of shop"),
        ("memprofctl watch du", "dumps"),
        ("memprofctl symbols a", "add"),
        ("memprofctl symbols add dump\\ ", "dump of shop"),
        ("memprofctl top --service s", "s"),
        ("memprofd --reten", "--retention"),
        ("memprofd --state-dir du", "dumps"),
        ("memprofd -c dump\\ ", "dump of shop"),
    ]:
        assert shell.tab(typed)[1][-1].rstrip("=/") == word, typed


def test_tab_lists_every_command_and_option(shell):
    assert set(commands()) <= set(shell.tab("memprofctl ")[0].split())
    helps = {f"memprofctl {command}": ctl(command, "--help").stdout for command in commands()}
    for line, text in (helps | {"memprofd": run(MEMPROFD, "--help").stdout}).items():
        assert "--help" in flags_in(text) and flags_in(text) <= set(shell.tab(f"{line} --")[0].split()), line


def test_tab_asks_the_daemon_for_services_and_keeps_their_names_as_text(shell, daemon, tmp_path):
    odd = "a $(touch ran) `touch ran` 'b\" *"
    for service in ("shop", odd):
        store(daemon, small_dump(), service=service)
    assert shell.tab(f"memprofctl --socket {daemon.socket} top --service s")[1][-1] == "shop"
    assert shell.tab(f"memprofctl diff --socket={daemon.socket} --base-service=s")[1][-1] == "--base-service=shop"
    assert shell.tab(f"memprofctl top --socket {daemon.socket} --service a")[1][-1] == odd
    assert not (tmp_path / "ran").exists()


def test_the_words_that_are_offered_are_those_that_are_taken(prefix, daemon, tmp_path):
    """A program refuses a wrong value with a list of the right ones."""
    store(daemon, small_dump())
    script = (prefix / "share/bash-completion/completions/memprofctl").read_text()
    needs = {"diff": ["--base-since=1h"], "merge": ["-o", "out", "in"], "convert": ["-o", "out", "in"]}
    needs |= {"snapshots": ["-o", "out", "--service=shop"], "run": ["-o", "out", "true"], "source": ["main"]}
    checked = set()
    for command, table in re.findall(r"^    ([a-z]+)\)\n(.*?);;", script, re.M | re.S):
        for option, words in re.findall(r"values\[(--[a-z-]+)\]='([a-z].*)'", table):
            more = needs.get(command, ["-o", "out"] if "values[--output]" in table else [])
            refusal = daemon.ctl(command, "--json", option, "wrong", *more, status=2, cwd=tmp_path).stderr
            taken = re.search(r"(?:not one of|none of) ([^(\n]*)", refusal)[1].replace(" and ", ", ").replace("KEY", "")
            assert set(words.split()) == set(taken.replace(",", " ").split()), (command, option)
            checked.add(option)
    assert {"--format", "--metric", "--by", "--sort", "--class", "--per", "--to"} <= checked
