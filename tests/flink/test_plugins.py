"""The manual's plug-in package, installed for the launcher and the workers alike."""

import os

import pytest

from tests.plugins import install_example
from tests.readback import dataset_bytes, manifest_of


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    install_example(site := tmp_path / "site-packages")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)


def test_a_registered_step_gives_the_local_bytes(cli, flink, samples):
    options = ["--tiles", 32, "--tiles-min-contrast", 5, "--resize", 8]
    for words in ["local", *options], ["cluster", *options, "--", *flink.options]:
        outcome = cli("convert", "photos", *words)
        assert outcome.code == 0, outcome.err
    assert dataset_bytes("cluster") == dataset_bytes("local")
    assert manifest_of("cluster")["recipe"]["steps"][0]["step"] == "tiles"
