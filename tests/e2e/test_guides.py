"""The manual's guides work as they are written, and its pages agree with each other and with the programs."""

import re
import shutil

import pytest
from harness.guides import GUIDES, claims, follow, steps
from harness.incidents import HOST
from harness.product import MEMPROFD, ROOT, ctl, run

PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.M | re.S)


@pytest.fixture
def folder(daemon):
    """Its path is short enough for sockets."""
    shutil.copy(ROOT / "docs" / "demo" / "shop.cpp", daemon.folder)
    return daemon.folder


def test_two_releases_are_compared(daemon, folder):
    follow("compare-two-releases.md", folder, daemon.socket)


def test_a_program_is_optimized_with_clang(daemon, folder):
    follow("optimize-with-clang.md", folder, daemon.socket)


def test_a_fleet_is_set_up(daemon, folder, port):
    follow("run-a-fleet.md", folder, daemon.socket, {":4443": f":{port}", "web-7": HOST})
    files = [text for language, text in FENCED.findall((GUIDES / "run-a-fleet.md").read_text()) if language == "ini"]
    assert len(files) == 2
    for text in files:
        (folder / "memprofd.conf").write_text(text.replace("/etc/memprofd", str(folder)))
        run(MEMPROFD, "--config", folder / "memprofd.conf", "--check-config")


def test_every_command_of_every_guide_is_followed_by_some_test():
    tests = "".join(path.read_text() for path in (ROOT / "tests" / "e2e").glob("test_*.py"))
    assert set(re.findall(r'follow\(\s*"(.*?)"', tests)) == {path.name for path in GUIDES.iterdir()}
    for path in GUIDES.iterdir():
        text = path.read_text()
        assert {language for language, _ in FENCED.findall(text)} <= {"console", "ini"}, path.name
        assert len(steps(path.name)) == len(re.findall(r"^ *\$ ", text, re.M)), path.name
        assert not re.search(r"^    +(sudo|memprof)", FENCED.sub("", text), re.M), path.name


def test_output_may_differ_from_a_guide_only_in_its_figures():
    shown = claims("8.00 MiB  2.0%  fill_cache  shop.c:64\n1 process in 23.1 s\n...\n")
    assert shown <= claims("512 KiB  0.1%  fill_cache  shop.c:64\n2 processes in 3 min\n")
    assert not shown <= claims("8.00 MiB  2.0%  fill_cache  shop.c:65\n1 process in 23.1 s\n")
    assert not shown <= claims("8.00 MiB  2.0%  main  shop.c:64\n1 process in 23.1 s\n")
    assert claims("1\n") != claims("0\n")


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", FENCED.sub("", page.read_text())):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            yield (page.parent / name).resolve() if name else page, anchor


def test_every_link_leads_somewhere_and_the_readme_to_every_page():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken, "\n".join(broken)
    assert set(PAGES) - {target for target, _ in links(ROOT / "README.md")} == {ROOT / "README.md"}


def test_every_flag_in_an_example_is_one_that_its_command_has():
    commands = re.findall(r"^  ([a-z]+)  ", ctl("--help").stdout, re.M)
    flags = {command: set(re.findall(r"--[a-z-]+", ctl(command, "--help").stdout)) for command in commands}
    unknown = [
        f"{page.name}: {command} {flag}"
        for page in PAGES
        for command, rest in re.findall(
            rf"(?:memprofctl |`)({'|'.join(commands)}) ((?:(?! -- )[^`|\n#)])*)", page.read_text()
        )
        for flag in re.findall(r"(?<!\S)--[a-z-]+", rest)
        if flag not in flags[command]
    ]
    assert not unknown, "\n".join(unknown)
