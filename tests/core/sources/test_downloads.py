"""Everything here runs against a server on loopback. No other address is ever connected to."""

import base64
import email.utils
import gzip
import hashlib
import socket
import time

import pytest

import tfshard
from tests.media import sound, tone
from tests.pictures import encoded, noise, run, save
from tests.readback import manifest_of
from tests.servers.web import serving
from tfshard.core.dataset import assembly
from tfshard.core.sources.downloads import client, rules
from tfshard.core.sources.downloads.options import DownloadOptions

PHOTO = encoded(noise(), "JPEG")
ALLOWED = {"download": True, "allow_private_addresses": True}


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr(client, "_FIRST_PAUSE", 0.01)
    with serving() as own:
        yield own


@pytest.fixture(autouse=True)
def connections(monkeypatch):
    """The hosts that sockets were asked to connect to. Any but the test's own server is refused here, unsent."""
    asked, connect = [], socket.socket.connect

    def guarded(self, address):
        asked.append(address[0])
        if address[0] != "127.0.0.1":
            raise ConnectionRefusedError(111, "refused by the test")
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", guarded)
    return asked


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """A stand-in resolver: each name in this dict has those addresses, and no other exists."""
    known = {}

    def resolve(host, port, *_, **__):
        if host not in known:
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        return [
            (
                socket.AF_INET6 if ":" in each else socket.AF_INET,
                socket.SOCK_STREAM,
                6,
                "",
                (each, port, 0, 0)[: 2 + 2 * (":" in each)],
            )
            for each in known[host]
        ]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return known


def fetched(*addresses, **options):
    wanted = [each if isinstance(each, tuple) else (each, None) for each in addresses]
    results = client.fetch_all(wanted, DownloadOptions(**ALLOWED | options))
    return [getattr(each, "reason", each) for each in results]


def listing(folder, site, paths):
    save(
        folder,
        {"list.csv": "url,label\n" + "".join(f"{site.address}{path},k{len(path) % 2}\n" for path in paths)},
    )
    return folder / "list.csv"


def test_dead_links_are_counted_by_reason_under_a_limit_that_suits_the_web(site, tmp_path):
    site.pages = {f"/{at}/image": [PHOTO] for at in range(30)} | {
        "/page": [b"<html>"],
        "/gone": [(410, {}, b"")],
    }
    source = listing(tmp_path, site, [*site.pages, *(f"/lost{at}" for at in range(20))])
    data = tfshard.convert(source, tmp_path / "out", folds=2, **ALLOWED)
    assert manifest_of(tmp_path / "out")["rejects"] == {"HTTP 404": 20, "HTTP 410": 1, "not an image": 1}
    assert data.records == 30 and all(len(split) > 5 for split in data.values())
    assert {record["image/encoded"] for record in data["fold0"]} == {PHOTO}
    with pytest.raises(tfshard.DataError, match="22 of 52 inputs were rejected, and the limit is 13"):
        tfshard.convert(source, tmp_path / "strict", max_rejected="25%", **ALLOWED)


def test_a_stopped_job_fetches_nothing_again(site, tmp_path, monkeypatch):
    site.pages = {f"/{at}.jpg": [PHOTO] for at in range(10)}
    source = listing(tmp_path, site, [*site.pages, "/lost.jpg"])
    with monkeypatch.context() as patch, pytest.raises(tfshard.DataError, match="stopped"):
        patch.setattr(assembly, "assemble", lambda *_: (_ for _ in ()).throw(tfshard.DataError("stopped")))
        tfshard.convert(source, tmp_path / "out", **ALLOWED)
    assert tfshard.convert(source, tmp_path / "out", **ALLOWED).records == 10
    assert set(map(len, site.asked.values())) == {1}


def test_many_run_at_once_within_the_limit_for_a_host_and_come_in_order(site, monkeypatch):
    site.pages, site.delay = {f"/{at}": [b"%d" % at] for at in range(40)}, 0.05
    addresses = [site.address + path for path in site.pages]
    assert fetched(*addresses, download_per_host=5, download_timeout=5) == [b"%d" % at for at in range(40)]
    assert 1 < site.busiest <= 5
    monkeypatch.setattr(client, "_HELD_BYTES", 0)
    assert fetched(*addresses[:4]) == [b"0", b"1", b"2", b"3"]


def test_retries_wait_as_long_as_the_server_asks(site):
    site.pages = {
        "/busy": [(429, {"Retry-After": "1"}, b""), b"ok"],
        "/flaky": [(500, {}, b""), lambda handler: None, b"ok"],
        "/down": [(503, {}, b"")],
        "/tomorrow": [(503, {"Retry-After": "86400"}, b""), b"ok"],
    }
    assert fetched(*(site.address + path for path in (*site.pages, "/lost"))) == [
        b"ok",
        b"ok",
        "HTTP 503",
        "HTTP 503",
        "HTTP 404",
    ]
    assert [len(site.asked[path]) for path in ("/down", "/tomorrow", "/lost")] == [3, 1, 1]
    assert site.asked["/busy"][1] - site.asked["/busy"][0] >= 1
    assert 50 < rules.seconds_to_wait(email.utils.formatdate(time.time() + 60, usegmt=True)) <= 60


def test_each_fault_has_its_reason(site):
    def endless(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n" + bytes(5000))

    site.pages = {
        "/slow": [lambda handler: time.sleep(1)],
        "/cut": [lambda handler: handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc")],
        "/large": [bytes(1001)],
        "/unstated": [endless],
        "/packed": [(200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(100_000)))],
        "/circle": [(302, {"Location": "/circle"}, b"")],
        "/away": [(302, {"Location": "file:///etc/hostname"}, b"")],
        "/moved": [(301, {"Location": "here"}, b"")],
        "/here": [b"ok"],
    }
    addresses = [*(site.address + path for path in site.pages), "http://nowhere.test/", "http://[/"]
    assert fetched(*addresses, download_timeout=0.5, download_retries=0, download_max_size=1000) == [
        *(
            "timed out",
            "broken answer",
            *["download too large"] * 3,
            "too many redirects",
            "not a web address",
        ),
        *(b"ok", b"ok", "host not found", "not a web address"),
    ]


def test_checksums_of_every_kind_are_checked(site, tmp_path):
    site.pages = {"/a.jpg": [PHOTO]}
    sums = [
        hashlib.sha256(PHOTO).hexdigest(),
        base64.b64encode(hashlib.md5(PHOTO).digest()).decode(),
        "",
        "ab" * 20,
        "x",
    ]
    save(tmp_path, {"list.csv": "url,sum\n" + "".join(f"{site.address}/a.jpg,{each}\n" for each in sums)})
    result = run(tmp_path / "list.csv", checksum_column="sum", **ALLOWED)
    assert (len(result.records), result.reasons) == (3, ["not a checksum", "wrong checksum"])


@pytest.mark.parametrize(
    ("header", "refused"),
    [
        ("noai", True), ("NoIndex, nofollow", True), ("tfshard: noimageai", True), ("none", True),
        ("otherbot: noindex, noai", False), ("nofollow", False), ("max-image-preview: none", False),
        ("unavailable_after: 25 Jun 2030 15:00:00 PST, noimageindex", True),
    ],
)  # fmt: skip
def test_opt_outs_are_respected(site, header, refused):
    site.pages = {"/a": [(200, {"X-Robots-Tag": header}, b"ok")]}
    assert fetched(site.address + "/a") == ["opted out" if refused else b"ok"]


PRIVATE = [
    "10.1.2.3",
    "192.168.0.9",
    "172.16.0.1",
    "169.254.7.7",
    "100.64.0.1",
    "127.0.0.1",
    "0.0.0.0",
    "224.0.0.9",
]
PRIVATE += ["::1", "fe80::1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"]


def test_private_addresses_are_refused_before_any_connection(names, connections):
    names.update(
        {f"host{at}.test": [each] for at, each in enumerate(PRIVATE)} | {"both.test": ["10.0.0.1", "fd00::2"]}
    )
    hosts = [*names, *(f"[{each}]" if ":" in each else each for each in PRIVATE)]
    assert set(fetched(*(f"http://{host}/" for host in hosts), allow_private_addresses=False)) == {
        "private address"
    }
    odd = fetched("http://127.1/", "http://2130706433/", "http://0x7f.1/", allow_private_addresses=False)
    assert set(odd) <= {"private address", "not a web address", "host not found"}
    assert connections == []
    assert all(map(rules.is_public, ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34"]))


def test_a_redirect_to_a_private_address_is_refused(site, names, connections, monkeypatch):
    is_public = rules.is_public
    monkeypatch.setattr(rules, "is_public", lambda host: host == "127.0.0.1" or is_public(host))
    names["inside.test"] = ["10.0.0.5"]
    site.pages = {
        "/a": [(302, {"Location": "http://inside.test/"}, b"")],
        "/b": [(307, {"Location": "http://10.0.0.6/"}, b"")],
    }
    assert (
        fetched(site.address + "/a", site.address + "/b", allow_private_addresses=False)
        == ["private address"] * 2
    )
    assert set(connections) == {"127.0.0.1"}


@pytest.mark.parametrize("name", ["a.mkv", "a.avi?t=1", "a.opus#t=1", "a.JP2", "get?file=a.jpg", "a.nii.gz"])
def test_the_addresses_of_every_medium_get_the_hint(site, tmp_path, name):
    assert "give --download" in run(listing(tmp_path, site, [f"/1/{name}", f"/2/{name}"])).warnings


def test_the_addresses_of_pages_get_no_hint(site, tmp_path):
    assert "--download" not in run(listing(tmp_path, site, ["/a.html", "/view?file=b.html"])).warnings


def test_without_the_flag_nothing_is_fetched_and_it_is_named(site, tmp_path):
    source = listing(tmp_path, site, ["/a.jpg", "/b.png?size=2"])
    assert "give --download" in run(source).warnings
    with pytest.raises(tfshard.UsageError, match="Give --download"):
        run(source, steps=[tfshard.Resize(8)])
    assert run(source, download=True).reasons == ["private address"] * 2
    assert not site.asked


def test_sound_is_downloaded_too(site, tmp_path):
    site.pages = {"/a.wav": [sound(tone())]}
    assert run(listing(tmp_path, site, site.pages), **ALLOWED).only["audio/length"] == 8000
