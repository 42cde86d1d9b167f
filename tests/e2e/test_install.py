"""Installing from the package and from a fresh clone. Each then does the main job, away from the checkout."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from harness.guides import follow
from harness.product import BUILD, ROOT, run

pytestmark = pytest.mark.installed

BUILD_PATIENCE = 1800
CONFIGURATION = "etc/memprofd/memprofd.conf"


def do_the_main_job(prefix, folder):
    """A plain run, and then the installed demo. That profiles with --touch, exports, builds with the flags and the cold
    allocator, and fails unless the hints arrive and pay."""
    env = {"PATH": f"{prefix / 'bin'}:{os.environ['PATH']}", "MEMPROFD_SOCKET": str(folder / "absent")}
    assert shutil.which("memprofd", path=env["PATH"]) == str(prefix / "bin" / "memprofd")

    def shell(command):
        return run("sh", "-c", command, cwd=folder, env=env, timeout=BUILD_PATIENCE)

    plain = shell("memprofctl run -- sort -S 10M /proc/self/maps")
    (sampler,) = set(re.findall(r"/.*/libmemprofd-sampler.so", plain.stdout))
    assert Path(sampler).is_relative_to(prefix) and "In use at the peak" in plain.stderr
    assert "Touched memory fell" in shell(f"bash {prefix}/share/doc/memprofd/demo/run.sh").stdout
    flags = shell("memprofctl flags --link any.memprof").stdout.split()
    assert {f"-L{Path(sampler).parent}", "-lmemprofd-cold"} <= set(flags)


def has_the_manual_and_the_files_for_other_tools(prefix):
    docs = ROOT / "docs"
    manual = {path.relative_to(docs) for pattern in ("*.md", "*.png") for path in docs.rglob(pattern)}
    assert manual | {Path("CHANGELOG.md")} <= files_under(prefix / "share/doc/memprofd")
    wanted = {Path(name) for name in ("memprofd.rules.yml", "grafana/dashboard.json", "grafana/datasource.yaml")}
    assert wanted <= files_under(prefix / "share/memprofd")


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir()}


def test_everything_goes_under_the_prefix(tmp_path):
    run("cmake", "--install", BUILD, "--prefix", "/opt/heap", env={"DESTDIR": str(tmp_path)})
    files = files_under(tmp_path)
    assert all(path.is_relative_to("opt/heap") for path in files) and Path("opt/heap", CONFIGURATION) in files


def test_a_fresh_clone_builds_with_clang_and_without_nats_follows_the_first_guide_and_installs(tmp_path, port):
    source, prefix = tmp_path / "source", tmp_path / "prefix"
    run("git", "clone", "--quiet", "--depth=1", ROOT.as_uri(), source)
    options = ("-DCMAKE_BUILD_TYPE=None", "-DCMAKE_C_COMPILER=clang-19", "-DMEMPROFD_WERROR=ON", "-DMEMPROFD_NATS=OFF")
    run("cmake", "-B", "build", "-GNinja", f"-DCMAKE_INSTALL_PREFIX={prefix}", *options, cwd=source)
    with tempfile.TemporaryDirectory(prefix="memprofd-") as short:
        socket = Path(short, "memprofd", "memprofd.sock")
        follow("getting-started.md", source, socket, {":4040": f":{port}", "/home/me/memprofd": source}, BUILD_PATIENCE)
    run("cmake", "--install", "build", cwd=source)
    assert run("git", "status", "--porcelain", cwd=source).stdout == ""
    shutil.rmtree(source)
    has_the_manual_and_the_files_for_other_tools(prefix)
    do_the_main_job(prefix, tmp_path)


def scratch_root(root):
    """A dpkg that changes nothing outside `root`. The maintainer scripts get that as DPKG_ROOT."""
    for folder in ("var/lib/dpkg/info", "var/lib/dpkg/updates", "etc"):
        (root / folder).mkdir(parents=True)
    (root / "var/lib/dpkg/status").touch()
    options = [f"--root={root}", f"--log={root.parent / 'dpkg.log'}", "--path-include=*"]
    options.append("--force-script-chrootless,not-root,depends,confold")
    return lambda *args: run("dpkg", *options, *args, env={"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"})


def test_the_package_installs_upgrades_and_goes_without_taking_the_profiles(tmp_path):
    run(
        "cpack",
        "--config",
        BUILD / "CPackConfig.cmake",
        "-B",
        tmp_path,
        cwd=tmp_path,
        timeout=BUILD_PATIENCE,
        umask=0o077,
    )
    (package,) = tmp_path.glob("memprofd_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends").stdout.strip()
    assert all(name in depends for name in ("libsqlite3-0", "libuv1", "libdw1", "libdebuginfod1", "libcurl3-gnutls"))
    run("dpkg-checkbuilddeps", "-I", "-d", depends, "/dev/null")  # this machine meets them
    listing = [line.split() for line in run("dpkg-deb", "--contents", package).stdout.splitlines()]
    assert {(mode, owner) for mode, owner, *_ in listing} == {
        (mode, "root/root") for mode in ("drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx")
    }
    run("dpkg-deb", "--control", package, tmp_path / "control")
    run("shellcheck", *(tmp_path / "control" / script for script in ("postinst", "prerm", "postrm")))

    root = tmp_path / "root"
    dpkg = scratch_root(root)
    dpkg("--install", package)
    for name in (
        "man/man8/memprofd.8.gz",
        "bash-completion/completions/memprofctl",
        "zsh/vendor-completions/_memprofctl",
    ):
        assert (root / "usr/share" / name).is_file()
    assert [line.split(":")[0] for line in (root / "etc/passwd").read_text().splitlines()] == ["memprofd", "memprofctl"]
    unit = (root / "usr/lib/systemd/system/memprofd.service").read_text()
    assert f'ExecStart="/usr/bin/memprofd" --config "/{CONFIGURATION}"' in unit
    assert "valid" in run(root / "usr/bin/memprofd", "--config", root / CONFIGURATION, "--check-config").stdout
    has_the_manual_and_the_files_for_other_tools(root / "usr")
    do_the_main_job(root / "usr", tmp_path)

    assert not (root / "etc/systemd").exists()
    run("systemctl", f"--root={root}", "enable", "memprofd", "memprofd-watch@shop", "memprofd-export@shop.timer")
    (root / CONFIGURATION).write_text("retention = 90d\n")
    (root / "var/lib/memprofd").mkdir()
    (root / "var/lib/memprofd/profiles").touch()
    dpkg("--install", package)
    assert len(files_under(root / "etc/systemd")) == 4
    dpkg("--remove", "memprofd")
    assert not files_under(root / "usr") and not files_under(root / "etc/systemd")
    assert (root / CONFIGURATION).read_text() == "retention = 90d\n"
    dpkg("--purge", "memprofd")
    assert not (root / "etc/memprofd").exists() and (root / "var/lib/memprofd/profiles").exists()
