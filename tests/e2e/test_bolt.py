"""BOLT's YAML profile and its compact form, against llvm-bolt."""

import json
import re

import pytest
import yaml
from harness.bolt import BOLT, bolt_profile
from harness.product import SAMPLES, ctl, run
from harness.programs import PROGRAMS


@pytest.fixture(scope="module")
def profiled():
    return bolt_profile("containers", [PROGRAMS / "containers.cpp"])


def convert(text, to):
    return ctl("convert", "--to", to, "-o", "-", "-", input=text).stdout


def test_bolt_makes_the_same_binary_from_the_restored_profile(profiled, tmp_path):
    binary, profile = profiled
    restored = convert(convert(profile.read_text(), "compact"), "bolt-yaml")
    assert restored == profile.read_text()

    def optimized(text):
        (tmp_path / "profile.yaml").write_text(text)
        run(BOLT, binary, "-data", "profile.yaml", "-reorder-blocks=ext-tsp", "-o", "out", cwd=tmp_path)
        return (tmp_path / "out").read_bytes()

    expected = optimized(profile.read_text())
    assert optimized(restored) == expected
    assert optimized(re.sub(r"cnt: \d+", "cnt: 1", restored)) != expected, "the profile has no effect on the binary"


def test_the_compact_form_is_smaller_yaml_with_the_other_keys_unchanged(profiled):
    text = profiled[1].read_text()
    compact = convert(text, "compact")
    assert len(compact) < 0.65 * len(text)
    assert max(len(line) for line in compact.splitlines() if "name:" not in line) <= 130
    before, after = (yaml.load(form, yaml.BaseLoader) for form in (text, compact))
    assert after["header"] == before["header"]
    assert all(isinstance(after["pseudo_probe_desc"][key], str) for key in ("gs", "gh", "hs"))
    for document in before, after:
        for function in document["functions"]:
            function.pop("inline_tree", None)
            for block in function.get("blocks", []):
                block.pop("probes", None)
    assert after["functions"] == before["functions"]


def test_show_counts_what_the_profile_holds(profiled):
    text = profiled[1].read_text()
    document = yaml.load(text, yaml.BaseLoader)
    blocks = [block for function in document["functions"] for block in function.get("blocks", [])]
    expected = {
        "build_id": document["header"]["binary-build-id"],
        "functions": len(document["functions"]),
        "blocks": len(blocks),
        "probe_groups": sum(len(block.get("probes", [])) for block in blocks),
        "inline_nodes": sum(len(function.get("inline_tree", [])) for function in document["functions"]),
        "descriptors": len(document["pseudo_probe_desc"]["gs"]),
    }
    assert all(expected.values())
    for name, form in ("bolt-yaml", text), ("bolt-compact", convert(text, "compact")):
        shown = json.loads(ctl("show", "--json", "-", input=form).stdout)
        assert shown == shown | expected | {"format": name, "warnings": []}


def test_a_profile_as_an_editor_saves_it_reads_the_same(profiled):
    text = profiled[1].read_text()
    for form in text, convert(text, "compact"):
        saved = "\ufeff# from the nightly run\r\n" + form.replace("\nfunctions:", "\n\nfunctions:  # hot ones")
        assert convert(saved.replace("\n", "\r\n").rstrip(), "bolt-yaml") == text


def test_it_is_not_taken_for_a_heap_profile(profiled, tmp_path):
    result = ctl("convert", "--to", "memprof", "-o", tmp_path / "out", profiled[1], status=1)
    assert "is a BOLT profile, which can become compact or bolt-yaml" in result.stderr
    assert "a BOLT profile, not a heap profile" in ctl("merge", "-o", tmp_path / "out", profiled[1], status=1).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the samples are not beside the repository")
def test_the_sample_comes_back_byte_for_byte():
    text = (SAMPLES / "bolt" / "probes.yaml").read_text()
    assert convert(convert(text, "compact"), "bolt-yaml") == text
