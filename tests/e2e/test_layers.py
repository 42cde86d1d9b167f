"""The lint step's check of the layers, on made-up source trees."""

import sys

import pytest
from harness.product import ROOT, run


def check(root, files, status):
    """`files` maps each path to what it includes. A path in quotes is written as it is, and the rest are made too."""
    for path, targets in files.items():
        for name in [path, *(target for target in targets if target[0] not in '"<')]:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).touch()
        lines = [target if target[0] in '"<' else f'"{target}"' for target in targets]
        (root / path).write_text("".join(f"#include {line}\n" for line in lines))
    return run(sys.executable, ROOT / "tests" / "lint" / "layers.py", root, status=status).stderr


def test_includes_that_run_downwards_pass(tmp_path):
    files = {
        "daemon/http/route.c": ["daemon/daemon.h", "lib/commands/common/query.h", "<uv.h>"],
        "lib/commands/common/query.c": [
            "lib/commands/common/query.h",
            "lib/select/select.h",
            "lib/analysis/tally.h",
            "lib/base/err.h",
        ],
        "lib/store/retention/expire.c": ["lib/store/aggregates/sums.h", "lib/store/db/db.h"],
        "lib/store/db/db.c": ["<sqlite3.h>", '"db.h"'],
        "lib/runtime/sampler/hooks.c": ["lib/runtime/common/region.h", "lib/base/err.h"],
    }
    assert check(tmp_path, files, status=0) == ""


@pytest.mark.parametrize(
    "source, target, message",
    [
        ("lib/base/a.c", "lib/profile/b.h", "lib/base does not stand on lib/profile"),
        ("lib/analysis/a.h", "lib/store/b.h", "lib/analysis does not stand on lib/store"),
        ("lib/export/formats/a.c", "lib/select/b.h", "does not stand on lib/select"),
        ("lib/store/ingest/a.c", "lib/cluster/b.h", "does not stand on lib/cluster"),
        ("lib/store/db/a.c", "lib/store/retention/b.h", "does not stand on lib/store/retention"),
        ("lib/runtime/agent/a.c", "lib/decode/b.h", "does not stand on lib/decode"),
        ("client/a.c", "daemon/socket/b.h", "client does not stand on daemon"),
        ("lib/commands/a.c", "lib/store/db/b.h", "only for lib/store/"),
        ("daemon/a.c", "<sqlite3.h>", "only for lib/store/"),
        ("lib/wire/a.c", "<uv.h>", "only for daemon/"),
    ],
)
def test_an_include_against_the_layers_fails(tmp_path, source, target, message):
    output = check(tmp_path, {source: ["<stdio.h>", target]}, status=1)
    assert output.startswith(f"{source}:2: includes {target.strip('<>')}") and message in output


@pytest.mark.parametrize("spelling", ['"../commands/common/query.h"', "<lib/commands/common/query.h>"])
def test_another_spelling_does_not_hide_it(tmp_path, spelling):
    output = check(tmp_path, {"lib/commands/common/query.h": [], "lib/base/a.c": [spelling]}, status=1)
    assert "includes lib/commands/common/query.h" in output


@pytest.mark.parametrize("folder", ["lib/misc", "lib/store/misc"])
def test_an_unknown_folder_fails(tmp_path, folder):
    assert f"{folder}: this folder has no layer" in check(tmp_path, {f"{folder}/a.c": []}, status=1)


def test_each_circle_is_shown_with_its_includes(tmp_path):
    files = {
        "daemon/a.c": ["daemon/a.h", "daemon/b.h"],
        "daemon/b.c": ["daemon/http/c.h"],
        "daemon/http/c.h": ["daemon/a.h"],
        "lib/base/x.h": ["lib/base/y.h"],
        "lib/base/y.h": ["lib/base/x.h"],
    }
    output = check(tmp_path, files, status=1)
    assert output.count("a circle of includes") == 2 and output.count(": includes ") == 5
    assert "daemon/a.c:2: includes daemon/b.h" in output


def test_two_types_with_one_name_fail(tmp_path):
    (tmp_path / "daemon").mkdir()
    (tmp_path / "daemon" / "a.c").write_text("struct reader {\n    struct other *next;\n};\n")
    (tmp_path / "daemon" / "b.c").write_text("struct other;\nstatic const struct reader {\n    int n;\n} all[1];\n")
    assert check(tmp_path, {}, status=1) == "2 types are named reader: in daemon/a.c and daemon/b.c\n"
