import gzip
import hashlib
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from PIL import Image

from rfgabor.data import pcam
from rfgabor.data.prepare import prepare
from rfgabor.data.settings import DataSettings
from rfgabor.errors import InputError

IMAGES = np.random.default_rng(0).integers(0, 256, (30, 8, 8, 3), np.uint8)
LABELS = np.arange(30, dtype=np.uint8) % 2
NAME = "camelyonpatch_level_2_split_{}.h5"


def write(folder, gz=False, userblock_size=None, **layout):
    folder.mkdir(parents=True, exist_ok=True)
    for part, rows in ("train", slice(20)), ("valid", slice(20, 26)), ("test", slice(26, 30)):
        for key, array in ("x", IMAGES[rows]), ("y", LABELS[rows].reshape(-1, 1, 1, 1)):
            path = folder / NAME.format(f"{part}_{key}")
            with h5py.File(path, "w", userblock_size=userblock_size) as file:
                file.create_dataset(key, data=array, **(layout if key == "x" else {}))
            if gz:
                path.with_suffix(".h5.gz").write_bytes(gzip.compress(path.read_bytes()))
                path.unlink()
    return folder


def load(root, download=False, **options):
    return prepare(
        DataSettings(name="pcam", target="rfgabor.data.pcam.pcam", root=str(root), download=download, **options)
    )


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The publisher, on loopback. `cut` breaks the next reply off."""
    files = {path.name: path.read_bytes() for path in write(tmp_path / "publisher", gz=True).iterdir()}
    state = SimpleNamespace(files=files, starts=[], cut=None)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            state.starts.append(start)
            body = files[self.path[1:]][start:]
            body, length, state.cut = body[: state.cut], len(body), None
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as state.http:
        threading.Thread(target=state.http.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(pcam, "URL", f"http://127.0.0.1:{state.http.server_port}/")
        monkeypatch.setattr(pcam, "MD5", {k: hashlib.md5(files[NAME.format(k) + ".gz"]).hexdigest() for k in pcam.MD5})
        yield state
        state.http.shutdown()


@pytest.mark.parametrize(
    ("options", "in_place"),
    [
        ({}, True),
        ({"userblock_size": 512}, True),
        ({"gz": True}, False),
        ({"chunks": (3, 4, 4, 1)}, False),
        ({"gz": True, "compression": "gzip"}, False),
    ],
)
def test_every_layout_gives_the_same_data(tmp_path, options, in_place):
    folder = write(tmp_path / "pcam", **options)
    dataset = load(tmp_path)
    assert np.array_equal(dataset.pixels.take(np.arange(30)), IMAGES)
    assert np.array_equal(dataset.labels, LABELS)
    assert dataset.splits.tolist() == ["train"] * 20 + ["val"] * 6 + ["test"] * 4
    assert dataset.fingerprint == load(write(tmp_path / "plain")).fingerprint
    assert (dataset.pixels.parts[0].path.parent == folder) == in_place
    assert len(list(folder.iterdir())) == 6


def test_another_size_is_packed(tmp_path):
    dataset = load(write(tmp_path), size=4, channels=1)
    assert dataset.pixels.row_shape == (4, 4, 1)
    assert dataset.image(29).mean() == pytest.approx((IMAGES[29] @ [0.299, 0.587, 0.114]).mean(), abs=3)


def test_unpacking_takes_bounded_memory(tmp_path, monkeypatch):
    write(tmp_path)
    with h5py.File(tmp_path / NAME.format("train_x"), "w") as file:
        file.create_dataset("x", (20, 512, 512, 3), np.uint8, chunks=(1, 512, 512, 3))
    monkeypatch.setattr(pcam, "BLOCK", 2**20)
    tracemalloc.start()
    with pytest.raises(InputError, match="has images of"):
        load(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6  # of 16 MB


@pytest.mark.parametrize("gz", [False, True])
@pytest.mark.parametrize("key", ["train_x", "test_y"])
@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda _: b"<html>", lambda _: b""])
def test_a_damaged_file_is_named(tmp_path, gz, key, damage):
    path = write(tmp_path, gz) / (NAME.format(key) + ".gz" * gz)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        load(tmp_path)


def test_images_and_labels_of_different_lengths_are_refused(tmp_path):
    (write(tmp_path) / NAME.format("test_y")).write_bytes((tmp_path / NAME.format("valid_y")).read_bytes())
    with pytest.raises(InputError, match=r"4 images but .* 6 labels"):
        load(tmp_path)


def test_only_absent_files_are_downloaded(tmp_path, server):
    (write(tmp_path / "data") / NAME.format("valid_x")).unlink()
    assert np.array_equal(load(tmp_path / "data", True).pixels.take(np.arange(30)), IMAGES)
    assert len(server.starts) == 1


def test_a_broken_download_leaves_no_half_file_and_goes_on(tmp_path, server):
    server.cut = 100
    with pytest.raises(InputError, match="broke off"):
        load(tmp_path / "data", True)
    assert not list((tmp_path / "data").glob("camelyon*"))
    assert len(load(tmp_path / "data", True).ids) == 30
    assert server.starts[:2] == [0, 100]
    assert len(list((tmp_path / "data").iterdir())) == 6


def test_a_download_with_the_wrong_checksum_is_dropped(tmp_path, server):
    server.files[NAME.format("train_x") + ".gz"] += b"!"
    with pytest.raises(InputError, match="wrong checksum"):
        load(tmp_path / "data", True)
    assert not list((tmp_path / "data").iterdir())


def test_offline_it_says_which_files_go_where_and_doubts_the_folder(tmp_path, server, monkeypatch):
    server.http.shutdown()
    server.http.server_close()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"^Files are missing .* in datasets/pcam: .*train_x\.h5\.gz.*test_y\.h5\.gz"):
        load(pcam.ROOT, True)
    with pytest.raises(InputError, match=r"typo does not exist: is data\.root right"):
        load("typo", True)
    with pytest.raises(InputError, match=r"holds other things \(publisher\)"):
        load(tmp_path, True)


def test_the_checksums_are_torchvisions():
    from torchvision.datasets import PCAM

    theirs = {name: md5 for split in PCAM._FILES.values() for name, _, md5 in split.values()}
    assert {NAME.format(key): md5 for key, md5 in pcam.MD5.items()} == theirs


def test_kaggles_layout(tmp_path):
    (tmp_path / "train").mkdir()
    for row, image in enumerate(IMAGES):
        Image.fromarray(image).save(tmp_path / "train" / f"{row:03}e1.tif")
    (tmp_path / "train_labels.csv").write_text("id,label\n" + "".join(f"{n:03}e1,{y}\n" for n, y in enumerate(LABELS)))
    dataset = load(tmp_path)
    assert np.array_equal(dataset.pixels.take(np.arange(30)), IMAGES)
    assert (dataset.classes, dataset.labels.tolist()) == (["normal", "tumor"], LABELS.tolist())
