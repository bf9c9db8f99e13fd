"""The limit on the cache of shards. Each reader is a process of its own, as what it has loaded is spared."""

import os
import subprocess
import sys

import pytest

import tfshard
from tfshard.loading import eviction

READER = """
import pathlib, sys
from tfshard.loading import eviction
path = pathlib.Path(sys.argv[1])
eviction.make_room(str(path.parent), {str(path): 400})
if not path.exists():
    path.write_bytes(bytes(400))
    path.with_name(path.name + eviction.NOTE).write_text("400:1")
print(flush=True)
sys.stdin.read()
"""


def reader(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | {eviction.LIMIT: "1000"}
    process = subprocess.Popen([sys.executable, "-c", READER, path], env=environment, **pipes)
    assert process.stdout.readline() == "\n"
    return process


def copies_in(folder):
    return sorted(path.stem for path in folder.glob("*.gz"))


def test_the_copy_that_was_used_longest_ago_goes_and_other_files_stay(tmp_path):
    (tmp_path / "mine.gz").write_bytes(bytes(5000))
    for name in "abac":
        assert reader(tmp_path / f"{name}.gz").communicate()[1] == ""
    assert copies_in(tmp_path) == ["a", "c", "mine"]
    assert not (tmp_path / "b.gz.checked").exists()


def test_what_a_running_process_reads_is_spared_until_it_dies(tmp_path):
    running = [reader(tmp_path / f"{name}.gz") for name in "ab"]
    assert "They stay until nothing reads them" in reader(tmp_path / "c.gz").communicate()[1]
    assert copies_in(tmp_path) == ["a", "b", "c"]
    for process in running:
        process.kill()
        process.communicate()
    reader(tmp_path / "d.gz").communicate()
    assert copies_in(tmp_path) == ["c", "d"]
    assert len(list(tmp_path.glob("in-use-*"))) == 1


def test_a_limit_that_is_no_size_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv(eviction.LIMIT, "plenty")
    with pytest.raises(tfshard.UsageError, match="TFSHARD_CACHE_SIZE cannot be 'plenty'"):
        eviction.make_room(str(tmp_path), {})
