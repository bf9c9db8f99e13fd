"""What datasets and jobs show at a prompt and in a notebook."""

import html
import re

import pytest

import tfshard
from tests.foreign import numbered
from tests.sources import pictures


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    pictures((folder := tmp_path_factory.mktemp("shown")) / "in", classes=("ant", "<b>bee"), each=10)
    return tfshard.convert(folder / "in", folder / "out", split="train=0.5,test=0.5", stratify=True)


def test_a_repr_has_counts_classes_and_features(data):
    assert "train (10 records)" in repr(data) and "test (10 records)" in repr(data)
    for text in (repr(data), repr(data["test"])):
        assert "10 records" in text and "2: <b>bee, ant" in text
        assert "image/encoded: image uint8 24x24x3" in text


def test_a_repr_is_the_same_whenever_the_files_are(tmp_path):
    first, second = (tfshard.open(numbered(tmp_path / str(0), [3, 4], "gzip"))["train"] for _ in range(2))
    assert len(first) == 7
    assert repr(first) == repr(second) and "7 records" in repr(first)


def test_the_repr_of_damaged_files_says_so_and_does_not_raise(tmp_path):
    numbered(tmp_path / "data", [30], "gzip")
    (file,) = (tmp_path / "data").iterdir()
    file.write_bytes(file.read_bytes()[:-20])
    data = tfshard.open(tmp_path / "data")
    assert "cannot be read" in repr(data) and data._repr_html_() is None


def test_a_notebook_gets_a_grid_of_records_in_which_names_stay_text(data):
    shown = data._repr_html_()
    page = html.unescape(re.search(r'srcdoc="([^"]*)"', shown)[1])
    assert page.count("data:image/") == 12
    assert "&lt;b&gt;bee" in page and "<b>bee" not in page + shown


@pytest.mark.slow
def test_a_real_kernel_shows_progress_and_then_the_dataset(tmp_path):
    from jupyter_client import KernelManager

    pictures(tmp_path / "in")
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "kernel"))
    manager.start_kernel(cwd=tmp_path)
    client, messages = manager.client(), []
    try:
        client.start_channels()
        client.wait_for_ready(60)
        code = "import tfshard; tfshard.convert('in', 'out', resize=8)"
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=120)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", "\n".join(reply["content"]["traceback"])
    shown = [(each["msg_type"], each["content"].get("data", {}).get("text/html", "")) for each in messages]
    assert any(kind == "update_display_data" and "<progress value=" in text for kind, text in shown)
    assert any(kind == "execute_result" and "40 records" in text for kind, text in shown)
