"""The manual's plug-in package, installed for the launcher and the workers alike."""

import os
from pathlib import Path

import pytest

from tests.plugins import pip_install_example
from tests.readback import dataset_bytes, manifest_of
from tfshard.core.jobs import planning

FOLD = """\
def fold(record):
    return record | {"image": record["sound"][:1600].reshape(40, 40)}
"""


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    pip_install_example(site := tmp_path / "site-packages")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)


@pytest.mark.exhaustive
def test_a_registered_step_decoder_and_source_give_the_local_bytes(cli, flink, samples, monkeypatch):
    # The workers then list and scan too, as they do for a large source.
    monkeypatch.setattr(planning, "SMALL_SOURCE_BYTES", -1)
    Path("fold.py").write_text(FOLD)
    for source, options, features in [
        ("sounds", ["--step", "fold.py:fold", "--tiles", 20, "--resize", 8], {"sound", "tile/top"}),
        ("proteins.fasta", ["--split", "train=0.8,test=0.2"], {"sequence"}),
    ]:
        local, cluster = f"local-{source}", f"cluster-{source}"
        for words in [local, *options], [cluster, *options, "--", *flink.options]:
            outcome = cli("convert", source, *words)
            assert outcome.code == 0, outcome.err
        assert dataset_bytes(cluster) == dataset_bytes(local)
        assert features <= manifest_of(cluster)["features"].keys()
