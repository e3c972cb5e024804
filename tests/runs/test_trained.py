"""Using a trained run: the Python API, predict, evaluate and export."""

import csv
import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import rfgabor
from rfgabor.data import prepare
from rfgabor.errors import InputError
from rfgabor.runs import checkpoint
from rfgabor.runs.evaluation import evaluate
from rfgabor.runs.onnx import export
from rfgabor.runs.prediction import predict
from rfgabor.runs.trained import members
from rfgabor.settings import PredictSettings

SMALL = ["trainer.max_epochs=1", "logger=none", "trainer.accelerator=cpu", "data.batch_size=4"]
NET = ["backbone=densenet_small", "backbone.depths=[1]", "backbone.growth=4"]


def paint(path, seed, size=(16, 16)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels := np.random.default_rng(seed).integers(256, size=size, dtype=np.uint8)).save(path)
    return pixels


def rows(folder):
    with (folder / "predictions.csv").open(newline="", encoding="utf-8") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


def predicted(run, source, output, **options):
    defaults = {"eight_views": False, "pictures": True, "batch_size": None, "accelerator": "cpu", "trust": False}
    predict(PredictSettings(run=str(run), input=str(source), output=str(output), **defaults | options))
    return rows(output)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    for number in range(30):
        paint(root / ["=cat", "dog", "eel"][number % 3] / f"{number}.png", number)
    return root


@pytest.fixture(scope="module")
def sweep(train, images, tmp_path_factory):
    root = tmp_path_factory.mktemp("sweep")
    for fold in (0, 1):
        train(root / str(fold), "data=folder", f"data.root={images}", f"data.fold={fold}", base=SMALL + NET)
    return root


@pytest.fixture(scope="module")
def segmenter(train, tmp_path_factory):
    line = "data=synthetic_segmentation", "data.samples=10", "data.side=48", "backbone.widths=[4,4]", "task.crop=32"
    return train(tmp_path_factory.mktemp("segmenter"), *line, base=SMALL).path


@pytest.fixture(scope="module")
def bagger(train, tmp_path_factory):
    line = "data=synthetic_mil", "data.samples=40", "data.side=32", "data.tiles=3", "task.pooling=attention"
    return train(tmp_path_factory.mktemp("bagger"), *line, base=SMALL + NET).path


def test_training_predict_and_the_api_agree_and_names_stay_text(sweep, images, tmp_path):
    found, model = predicted(sweep / "0", images, tmp_path, batch_size=7), rfgabor.load(sweep / "0")
    assert len(found) == 30 and "'=cat/0.png" in found
    for name, row in rows(sweep / "0").items():
        assert float(found[name]["p_dog"]) == pytest.approx(float(row["p_dog"]), abs=1e-6)
    assert model.predict(images / "dog/1.png")[1] == pytest.approx(float(found["dog/1.png"]["p_dog"]), abs=1e-6)


def test_a_sweep_is_the_mean_of_its_folds(sweep, images):
    each = [rfgabor.load(path).predict(images / "dog/1.png") for path in (sweep, sweep / "0", sweep / "1")]
    np.testing.assert_allclose(each[0], (each[1] + each[2]) / 2)


def test_a_sweep_stands_for_the_setting_that_its_report_picks(sweep, tmp_path):
    """The rival has the higher mean only because it lacks the hard fold."""
    scores = {("own", 0): 0.9, ("own", 1): 0.9, ("own", 2): 0.5, ("rival", 0): 0.8, ("rival", 1): 0.8}
    for (name, fold), score in scores.items():
        run = shutil.copytree(sweep / "0", tmp_path / f"{name}{fold}")
        record, metrics = (json.loads((run / file).read_text()) for file in ("run.json", "metrics.json"))
        record["settings"] |= {"data.fold": fold, "optimizer.name": name}
        record["axes"]["fold"] = fold
        (run / "run.json").write_text(json.dumps(record))
        (run / "metrics.json").write_text(json.dumps(metrics | {"val/auroc": score}))
    assert [path.parent.name for path in members(tmp_path)] == ["own0", "own1", "own2"]
    record["settings"]["data.limit"] = 4
    (run / "run.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="cannot be ranked"):
        members(tmp_path)


def test_a_segmenter_with_a_fixed_size_predicts_a_folder(train, tmp_path):
    for number in range(10):
        paint(tmp_path / f"data/images/{number}.png", number)
        (tmp_path / "data/masks").mkdir(exist_ok=True)
        Image.fromarray(np.tri(16, k=number - 5, dtype=np.uint8) * 255).save(tmp_path / f"data/masks/{number}.png")
    line = "data=folder", f"data.root={tmp_path / 'data'}", "task=segmentation", "data.size=8", "backbone.widths=[2,2]"
    run = train(tmp_path / "run", *line, base=SMALL).path
    found = predicted(run, tmp_path / "data/images", tmp_path / "out")
    assert [Image.open(tmp_path / "out" / row["mask"]).size for row in found.values()] == [(16, 16)] * 10


def test_one_picture_gives_one_prediction_and_a_bad_file_costs_only_itself(sweep, tmp_path):
    pixels = paint(tmp_path / "in/a.png", 99)
    Image.fromarray(pixels.astype(np.uint16) * 257).save(tmp_path / "in/deep.TIF")
    Image.fromarray(pixels).convert("RGBA").save(tmp_path / "in/rgba.png")
    Image.fromarray(np.rot90(pixels)).save(tmp_path / "in/turned.png")
    (tmp_path / "in/broken.png").write_bytes(b"no image")
    with pytest.raises(SystemExit, match=r"broken\.png"):
        predicted(sweep / "0", tmp_path / "in", tmp_path / "out", eight_views=True)
    found = rows(tmp_path / "out")
    assert found.pop("broken.png")["error"] and np.ptp([float(row["p_dog"]) for row in found.values()]) < 1e-6


def test_predict_never_writes_over_what_it_did_not_write(sweep, images):
    with pytest.raises(InputError, match="predict did not write it"):
        predicted(sweep / "0", images, sweep / "0")


def test_masks_come_at_native_size_and_are_not_read_back_as_input(segmenter, tmp_path):
    sizes = {"a.png": (33, 70), "a.tif": (50, 21)}
    for name, size in sizes.items():
        paint(tmp_path / name, 0, size)
    for _ in range(2):
        found = predicted(segmenter, tmp_path, tmp_path / "out")
    assert {name: np.array(Image.open(tmp_path / "out" / row["mask"])).shape for name, row in found.items()} == sizes
    assert "density" in found["a.png"]


def test_a_folder_is_a_bag(bagger, tmp_path):
    files = [tmp_path / "in" / name for name in ("one/a.png", "one/b.png", "two/a.png")]
    for seed, file in enumerate(files):
        paint(file, seed, (32, 32))
    found, model = predicted(bagger, tmp_path / "in", tmp_path / "out", batch_size=1), rfgabor.load(bagger)
    assert list(found) == ["one", "two"] and (tmp_path / "out/heatmaps/one/b.png").exists()
    assert float(found["one"][f"p_{model.classes[1]}"]) == pytest.approx(
        float(model(model.read(files[:2]))[0, 1]), abs=1e-6
    )


def evaluated(configure, run, output, *line):
    evaluate(run, configure(*line), [each.partition("=")[0] for each in line], output)
    return json.loads((output / "metrics.json").read_text())


def test_evaluating_moved_data_leaves_out_what_was_learned_from(configure, sweep, images, tmp_path):
    moved = shutil.copytree(images, tmp_path / "moved")
    own = json.loads((sweep / "0/metrics.json").read_text())
    for line in ([], [f"data.root={moved}"], ["data.fold=0"]):
        assert evaluated(configure, sweep / "0", tmp_path / "out", *line)["test/loss"] == pytest.approx(
            own["test/loss"]
        )
    with pytest.raises(InputError, match="all of this data"):
        evaluated(configure, sweep / "0", tmp_path / "out", "data.fold=2")


def test_a_split_that_is_now_drawn_otherwise_cannot_leak(configure, sweep, tmp_path, monkeypatch):
    draw = prepare.draw_splits
    monkeypatch.setattr(prepare, "draw_splits", lambda *rest: draw(*rest[:3], rest[3].model_copy(update={"fold": 2})))
    with pytest.raises(InputError, match="all of this data"):
        evaluated(configure, sweep / "0", tmp_path / "out")


def test_other_data_is_scored_in_the_training_class_order(configure, sweep, tmp_path):
    for number in range(4):
        paint(tmp_path / "new" / ["EEL", "Dog"][number % 2] / f"{number}.png", 100 + number, (20, 30))
    found = evaluated(configure, sweep / "0", tmp_path / "out", "data=folder", f"data.root={tmp_path / 'new'}")
    assert found["test/samples"] == 4 and found["test/auroc/=cat"] is None and found["test/auroc"] is not None
    assert all(row["label"] == name.split("/")[0].lower() for name, row in rows(tmp_path / "out").items())
    paint(tmp_path / "new/fox/9.png", 200)
    with pytest.raises(InputError, match="'fox'"):
        evaluated(configure, sweep / "0", tmp_path / "out", "data=folder", f"data.root={tmp_path / 'new'}")


@pytest.mark.parametrize("target", ["os.system", "rfgabor.backbones.densenet.torch.load"])
def test_a_stored_run_cannot_name_foreign_code(sweep, tmp_path, target):
    content = checkpoint.load(sweep / "0/best.ckpt")
    content["config"]["backbone"]["_target_"] = target
    checkpoint.save(tmp_path / "best.ckpt", content)
    with pytest.raises(InputError, match="trust=true"):
        rfgabor.load(tmp_path / "best.ckpt")


def check_export(run, path, shape):
    model, images = rfgabor.load(run), torch.rand(shape)
    export(model, path)
    session = onnxruntime.InferenceSession(path)
    np.testing.assert_allclose(session.run(None, {"images": images.numpy()})[0], model(images), atol=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes


@pytest.mark.parametrize(
    ("line", "shape"),
    [
        ("conv=gconv data.samples=40 data.side=16 regularizer=both", (1, 3, 16, 16)),
        ("conv=dconv data.samples=40 data.side=16 data.multilabel=true task=mil", (5, 3, 16, 16)),
        ("conv=dgconv data=synthetic_segmentation data.samples=10 data.side=48 task.crop=32", (1, 1, 37, 50)),
    ],
)
def test_every_conv_type_exports(train, tmp_path, line, shape):
    check_export(train(tmp_path / "run", *line.split(), base=SMALL + NET).path, tmp_path / "model.onnx", shape)


def test_a_unet_a_bag_model_and_an_ensemble_export(segmenter, bagger, sweep, tmp_path):
    for run, shape in ((segmenter, (1, 1, 41, 30)), (bagger, (5, 1, 32, 32)), (sweep, (1, 1, 16, 16))):
        check_export(run, tmp_path / "model.onnx", shape)


def test_read_takes_one_name_and_explains_mixed_sizes(segmenter, tmp_path):
    model = rfgabor.load(segmenter)
    for side in (40, 50):
        Image.new("L", (side, side), 90).save(tmp_path / f"{side}.png")
    assert model.read(str(tmp_path / "40.png")).shape == (1, 1, 40, 40)
    with pytest.raises(InputError, match="one at a time"):
        model.read(tmp_path.glob("*.png"))
