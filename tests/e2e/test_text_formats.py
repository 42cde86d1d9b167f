"""Compact text, LLVM's YAML, `convert` and `show`, against llvm-profdata."""

import codecs
import json

import pytest
import yaml
from harness import raw
from harness.product import MEMPROFCTL, ctl, run
from harness.programs import build_memprof, run_memprof

PROFDATA = "llvm-profdata-22"

HAND_WRITTEN = """\
---
HeapProfileRecords:
  - GUID: make
    AllocSites:
      - Callstack:
          - { Function: make, LineOffset: 0, Column: 44, IsInlineFrame: true }
          - { Function: main, LineOffset: 1, Column: 13, IsInlineFrame: false }
        MemInfoBlock: { AllocCount: 2, TotalSize: 0x1000, TotalLifetime: 600000, TotalLifetimeAccessDensity: 0 }
  - GUID: 0xdb956436e78dd5fa
    AllocSites:
      - Callstack:
          - { Function: make, LineOffset: 0, Column: 44, IsInlineFrame: true }
          - { Function: main, LineOffset: 1, Column: 13, IsInlineFrame: false }
        MemInfoBlock:
          AllocCount: 2
          TotalSize: 4096
          TotalLifetime: 600000
    CallSites:
      - Frames:
          - { Function: main, LineOffset: 1, Column: 13, IsInlineFrame: false }
        CalleeGuids: [ 0x1 ]
...
"""

AWKWARD = ["operator()", "-[Shop add: to:]", "a, b", "#x", 'it\'s "so"', "größe", "null", "1st", "0x1f", "f.llvm.7"]
AWKWARD += ["a\\b", "tab\there", "100%", "* &!|>@`", "---", "? ", "_Z" + "N3foo" * 100]


def llvm_yaml(indexed):
    return run(PROFDATA, "show", "--memory", indexed).stdout


def content(indexed):
    """What llvm-profdata finds in an indexed profile, free of order."""

    def ordered(sites):
        return sorted(json.dumps(site | {"CalleeGuids": sorted(site.get("CalleeGuids", []))}) for site in sites)

    *_, document = yaml.load_all(llvm_yaml(indexed), yaml.CBaseLoader)
    return {
        record["GUID"]: (ordered(record.get("AllocSites", [])), ordered(record.get("CallSites", [])))
        for record in document["HeapProfileRecords"]
    }


def convert(source, to, *flags):
    """From a path or from bytes, to bytes."""
    piped = isinstance(source, bytes)
    options = {"input": source} if piped else {}
    return ctl("convert", "--to", to, *flags, "-o", "-", "-" if piped else source, text=False, **options).stdout


def show(path):
    return json.loads(ctl("show", "--json", path).stdout)


def saved(path, data):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def llvm_merge(source, target, *flags):
    run(PROFDATA, "merge", source, *flags, "-o", target)
    return target


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """A program and its dump."""
    program = build_memprof("containers.cpp")
    return program, run_memprof(program, tmp_path_factory.mktemp("dump"))


@pytest.mark.parametrize("version, schema", [(2, []), (3, []), (4, []), (4, ["--memprof-full-schema"])])
def test_nothing_of_llvms_profile_is_lost(real, tmp_path, version, schema):
    flags = [f"--memprof-version={version}", *schema]
    theirs = llvm_merge(real[1], tmp_path / "theirs", "--profiled-binary", real[0], *flags)
    expected = content(theirs)
    assert len(expected) > 20
    compact = convert(theirs, "compact")
    assert content(saved(tmp_path / "restored", convert(compact, "memprof"))) == expected
    assert convert(llvm_yaml(theirs).encode(), "compact") == compact
    ours = saved(tmp_path / "ours.yaml", convert(compact, "yaml"))
    assert content(llvm_merge(ours, tmp_path / "from-ours", *flags)) == expected


@pytest.mark.parametrize("form", ["yaml", "compact"])
def test_a_dump_becomes_text_with_names(real, tmp_path, form):
    text = convert(real[1], form, "--binary", real[0])
    indexed = ctl("merge", "--binary", real[0], "-o", "-", real[1], text=False).stdout
    assert b" main" in text
    assert convert(text, "memprof") == indexed
    assert ctl("merge", "--format", form, "-o", "-", saved(tmp_path / "text", text), text=False).stdout == text
    assert convert(text, form, "--no-names") == convert(indexed, form)
    assert convert(real[1], form, "--binary", real[0], "--no-names") == convert(indexed, form)


@pytest.mark.parametrize("form", ["yaml", "compact"])
def test_the_daemon_exports_text_and_takes_it_back(real, daemon, tmp_path, form):
    daemon.push("--binary", real[0], real[1], service="first")
    text = daemon.export("--service", "first", "--format", form)
    daemon.push(saved(tmp_path / "text", text), service="second")
    assert daemon.export("--service", "second") == daemon.export("--service", "first")
    assert daemon.export("--service", "second", "--format", form) == text


def test_awkward_names_keep_their_guids_and_need_no_quotes(tmp_path):
    frames = [{"Function": name, "LineOffset": 1, "Column": 2, "IsInlineFrame": False} for name in AWKWARD]
    records = [{"GUID": frame["Function"], "CallSites": [{"Frames": [frame]}]} for frame in frames]
    source = saved(tmp_path / "source", yaml.dump({"HeapProfileRecords": records}, explicit_start=True, width=1e6))
    expected = content(llvm_merge(source, tmp_path / "expected"))
    assert len(expected) == len(records)

    compact = convert(source, "compact")
    assert max(map(len, compact.splitlines())) <= 100
    assert not any(token.style for token in yaml.scan(compact) if isinstance(token, yaml.ScalarToken))
    document = yaml.safe_load(compact)
    assert all(isinstance(item, str) for key in ("functions", "frames", "tree") for item in document[key])
    assert convert(yaml.dump(document, sort_keys=False).encode(), "compact") == compact

    assert content(saved(tmp_path / "ours", convert(compact, "memprof"))) == expected
    assert content(llvm_merge(saved(tmp_path / "ours.yaml", convert(compact, "yaml")), tmp_path / "again")) == expected


def test_hand_written_yaml_means_what_it_means_to_llvm(tmp_path):
    source = saved(tmp_path / "source", HAND_WRITTEN)
    ours = saved(tmp_path / "ours", convert(source, "memprof", "--memprof-version", 4))
    assert content(ours) == content(llvm_merge(source, tmp_path / "theirs", "--memprof-version=4"))


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "no last newline": lambda text: text.rstrip().encode(),
    "comments": lambda text: ("# café\n" + text.replace("\n", "  # why\n\n# more\n")).encode(),
    "long comments": lambda text: ("# a licence\n" * 9000 + text).encode(),
    "spacing": lambda text: text.replace(": ", ":   ").replace("> ", ">  \t").replace("\n", " \n").encode(),
    "no markers": lambda text: text.removeprefix("---\n").removesuffix("...\n").encode(),
    "json": lambda text: json.dumps(yaml.load(text, yaml.BaseLoader)).encode(),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_text_as_people_save_it_reads_the_same(how, tmp_path):
    compact = convert(HAND_WRITTEN.encode(), "compact")
    for text in HAND_WRITTEN, compact.decode():
        assert convert(SAVED_AS[how](text), "compact") == compact
        assert convert(saved(tmp_path / "file", SAVED_AS[how](text)), "compact") == compact


def test_a_conversion_says_what_it_drops(tmp_path):
    source = saved(
        tmp_path / "source", HAND_WRITTEN.replace("...", "DataAccessProfiles:\n  KnownColdSymbols: [a]\n...")
    )
    newest = llvm_merge(source, tmp_path / "newest", "--memprof-version=4")

    def dropped(path, *flags):
        return json.loads(ctl("convert", "--json", *flags, "-o", tmp_path / "out", path).stdout)["dropped"]

    assert dropped(source, "--to", "compact") == ["data_access"]
    assert dropped(tmp_path / "out", "--to", "yaml") == []
    assert dropped(source, "--to", "memprof", "--memprof-version", 4) == ["names", "data_access"]
    assert dropped(newest, "--to", "memprof") == ["callees", "data_access"]
    assert (show(tmp_path / "out")["version"], show(tmp_path / "out")["container_version"]) == (3, 12)
    assert "--memprof-version 4 keeps them" in ctl("convert", "--to", "memprof", "-o", tmp_path / "out", newest).stderr
    assert dropped(newest, "--to", "compact", "--full-schema") == ["data_access"]
    assert len(show(tmp_path / "out")["fields"]) == 27


def test_a_failure_names_file_and_line_and_keeps_the_old_output(tmp_path):
    out = saved(tmp_path / "out", "old")
    bad = saved(tmp_path / "bad", HAND_WRITTEN.replace("TotalSize: 4096", "TotalSize: 4 KiB"))
    cut = saved(tmp_path / "cut", convert(HAND_WRITTEN.encode(), "compact").partition(b"tree")[0])
    for path, message in (bad, "line 16: TotalSize must be a whole number"), (cut, "line 10: the file is cut off"):
        assert f"{path}: {message}" in ctl("convert", "--to", "yaml", "-o", out, path, status=1).stderr
        assert f"{path}: {message}" in ctl("show", path, status=1).stderr
        assert message in ctl("merge", "-o", out, path, status=1).stderr
    assert out.read_text() == "old"
    assert "--to is required" in ctl("convert", "-o", out, bad, status=2).stderr
    shortened = saved(tmp_path / "shortened", HAND_WRITTEN.partition("    CallSites")[0])
    assert "not cut off" in ctl("convert", "--to", "yaml", "-o", out, shortened).stderr
    assert "not cut off" in ctl("merge", "-o", out, shortened).stderr


def test_yaml_larger_than_memory_is_read_as_a_stream(tmp_path):
    frame = f"    - {{ Function: {'f' * 2000}, LineOffset: 1, Column: 2, IsInlineFrame: false }}\n"
    site = ("  - Frames:\n" + frame * 500).encode()

    def peak_kib(sites):
        argv = ["/usr/bin/time", "-f", "%M", MEMPROFCTL, "convert", "--to", "compact", "-o", tmp_path / "out", "-"]
        text = b"HeapProfileRecords:\n- GUID: f\n  CallSites:\n" + site * sites + b"...\n"
        return int(run(*argv, input=text, text=False, env={"ASAN_OPTIONS": "quarantine_size_mb=0"}).stderr)

    assert (peak_kib(1) * 1024) + 10 * len(site) > peak_kib(50) * 1024
    assert show(tmp_path / "out")["call_sites"] == 50


def test_show_counts_a_site_once_however_many_records_list_it(tmp_path):
    expected = {"stacks": 1, "alloc_bytes": 4096, "alloc_objects": 2, "functions": 2, "alloc_sites": 2, "call_sites": 1}
    for form in "yaml", "compact", "memprof":
        shown = show(saved(tmp_path / form, convert(HAND_WRITTEN.encode(), form)))
        assert shown == shown | expected | {"format": form}
    lines = [line.split() for line in ctl("show", tmp_path / "memprof").stdout.splitlines()]
    assert ["Allocated", "4.00", "KiB"] in lines and ["MemProf", "version", "3"] in lines


def test_show_sums_the_dumps_of_a_raw_file(real, tmp_path):
    dump = real[1].read_bytes()
    shown = show(saved(tmp_path / "two", dump * 2))
    assert (shown["format"], shown["dumps"], shown["alloc_bytes"]) == ("memprof-raw", 2, 2 * raw.total(dump))
    assert f"Build ID: {shown['build_id']}" in run("readelf", "-n", real[0]).stdout
    assert f"offset {len(dump)}" in ctl("show", saved(tmp_path / "more", dump + b"x" * 30), status=1).stderr
    assert "empty" in ctl("show", saved(tmp_path / "empty", b""), status=1).stderr


def test_sampled_profiles_are_shown_but_not_converted(tmp_path):
    text = "heap profile: 1: 100 [3: 700] @ heapprofile\n1: 100 [3: 700] @ 0x1010\n\nMAPPED_LIBRARIES:\n"
    path = saved(tmp_path / "heap", text + "1000-2000 r-xp 00000000 08:01 7 /bin/shop\n")
    shown = show(path)
    assert shown == shown | {"format": "gperftools", "stacks": 1, "inuse_bytes": 100, "alloc_bytes": 700}
    assert "lacks MemProf's" in ctl("convert", "--to", "compact", "-o", "-", path, status=1).stderr
