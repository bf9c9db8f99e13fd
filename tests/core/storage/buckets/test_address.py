import subprocess
import sys

import pytest

from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.storage.buckets import address

LOCAL_USE = """
import sys
from tfshard.core import storage
storage.write(sys.argv[1] + "/a", b"a")
assert list(storage.read_many(storage.walk(sys.argv[1]))) == [b"a"]
print([name for name in sys.modules if "buckets" in name or name in ("botocore", "urllib3", "google.auth")])
"""


@pytest.fixture(autouse=True)
def new_connections():
    address.forget()
    yield
    address.forget()


def test_local_use_imports_no_store(tmp_path):
    assert subprocess.check_output([sys.executable, "-c", LOCAL_USE, tmp_path], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("url", "module", "ours", "extra"),
    [("s3://b/a", "botocore", "s3", "s3"), ("gs://b/a", "google.auth", "gcs_login", "gcs")],
)
def test_a_missing_extra_is_named(monkeypatch, url, module, ours, extra):
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"tfshard.core.storage.buckets.{ours}", raising=False)
    with pytest.raises(UsageError, match=rf"pip install .*'\.(/slim)?\[{extra}\]'"):
        storage.stat(url)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("https://localhost/a.csv", "Use a local path, gs:// or s3://"),
        ("s3:///a", "names no bucket"),
        ("s3://*/a", "is not the name of a bucket"),
    ],
)
def test_an_unusable_address_is_explained(url, message):
    with pytest.raises(UsageError, match=message):
        storage.stat(url)


def test_urls_are_tidied_without_a_request():
    assert storage.absolute("gs://b/") == storage.parent("gs://b/a") == storage.parent("gs://b") == "gs://b"
    assert storage.absolute("s3://b/a/./c/../d//e/") == "s3://b/a/d//e"
    assert storage.absolute("s3://b/../../other") == "s3://b/other"


def test_a_whole_bucket_is_a_folder_and_no_file(bucket, scheme):
    root = storage.parent(bucket)
    storage.write(f"{bucket}/a", b"")
    assert storage.is_folder(root)
    assert storage.stat(root) is None
    assert [file.path for file in storage.glob(f"{bucket[:-1]}?/a")[1]] == [f"{bucket}/a"]
    with pytest.raises(UsageError, match="is a bucket, not a file"):
        storage.write(root, b"")


def test_a_missing_bucket_is_named(proxy, scheme):
    with pytest.raises(UsageError, match=f"the bucket {scheme}://nowhere does not exist"):
        storage.is_folder(f"{scheme}://nowhere/data")


def test_an_address_that_never_answers_is_given_up_sooner(scheme):
    with pytest.raises(
        storage.StoreError, match=rf"{scheme}://bucket/a: .* 6 times .*127\.0\.0\.1.*Check the"
    ):
        storage.stat(f"{scheme}://bucket/a")


@pytest.mark.parametrize("scheme", ["s3"])
def test_refused_credentials_are_explained_and_better_ones_are_picked_up(bucket, proxy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
        with pytest.raises(storage.StoreError, match=f"{bucket}/a: access was refused .* s3:GetObject"):
            storage.read(f"{bucket}/a")
        patch.delenv("AWS_ACCESS_KEY_ID")
        with pytest.raises(storage.StoreError, match=r"No credentials were found\. Set AWS_PROFILE"):
            storage.walk(bucket)
    # A refusal is not retried. A refused read is followed by two listings, in case the rights are to a folder.
    assert len(proxy.requests) == 4
    assert storage.walk(bucket) == []


def test_an_unknown_aws_profile_is_named(monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "mistyped")
    with pytest.raises(UsageError, match=r"mistyped.*Check your AWS settings"):
        storage.stat("s3://bucket/a")
