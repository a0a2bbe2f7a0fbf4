import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import msnet
from msnet import store
from msnet.cli import main
from msnet.demo import run_demo
from msnet.errors import DataError, RunError, SettingsError
from msnet.models import SegmentationModel
from msnet.training.learner import Learner
from msnet.training.run import launch, loop
from msnet.training.sampling import sample_reader
from tests.toys import scene, write_scenes
from tests.training.helpers import PAPER, PRACTICAL, assert_same_weights, train, weights, write_toml


def test_from_a_folder_to_masks_in_the_users_values(tmp_path, capsys):
    data = write_scenes(tmp_path / "data", {"train": 8, "val": 2, "test": 2}, values=(3, 40, 7))
    run, config = tmp_path / "run", write_toml(tmp_path / "toy.toml", time="9h", learning_rate=0.01)
    main(["train", str(data), "--out", str(run), "--config", str(config), "--steps", "120"])
    assert "report.html" in capsys.readouterr().out
    files = {"config.json", "model.safetensors", "metrics.jsonl", "report.html", "splits.json", "source.json"}
    assert {path.name for path in run.iterdir()} - {".lock", ".msnet-outputs.jsonl", "tensorboard"} == files
    settings = json.loads((run / "config.json").read_text())["settings"]
    assert (settings["steps"], settings["time"], settings["learning_rate"]) == (120, None, 0.01)
    assert str(tmp_path) not in (run / "config.json").read_text()
    assert not any("test" in entry.name for entries in store.read_splits(run).values() for entry in entries)

    labels = msnet.load(run).predict(data / "images/test/test000.png").labels
    assert (labels == np.asarray(Image.open(data / "masks/test/test000.png"))).mean() > 0.85
    main(["evaluate", str(run), str(data), "--split", "test", "--json"])
    evaluated = json.loads(capsys.readouterr().out)
    main(["predict", str(run), str(data / "images/test"), "--out", str(tmp_path / "masks"), "--overlay"])
    capsys.readouterr()
    main(["score", str(tmp_path / "masks"), str(data), "--split", "test", "--json"])
    assert json.loads(capsys.readouterr().out)["miou"] == evaluated["miou"] > 0.7


def test_the_papers_recipe_lowers_both_losses_on_its_schedule(scenes, tmp_path):
    train(scenes, tmp_path, PAPER, epochs=50, learning_rate=0.02, batch_size=8)
    rows = [row for row in store.read_log(tmp_path) if "loss" in row]
    assert len(rows) == 50
    for name in ("master_loss", "slave_loss"):
        assert rows[0][name] == pytest.approx(np.log(3), rel=1e-4)  # scorers start at zero
        assert rows[-1][name] < 0.6 * rows[0][name]
    decays = [0] * 10 + [1] * 10 + [2] * 10 + [3] * 5 + [4] * 5 + [5] * 5 + [6] * 5
    assert [row["learning_rate"] for row in rows] == pytest.approx([0.02 * 0.9**n for n in decays])


@pytest.mark.parametrize(
    ("base", "scores", "kept"),
    [
        (PRACTICAL, [0.2, 0.9, 0.3, 0.4], 10),
        (PRACTICAL, [0.55, 0.5, 0.51, 0.52], 20),
        (PRACTICAL, [0.9, 0.86, 0.82, 0.78], 10),  # small losses add up
        (PAPER, [0.2, 0.9, 0.3, 0.4], 20),
    ],
)
def test_ours_keeps_an_earlier_model_only_for_a_clear_lead(scenes, tmp_path, monkeypatch, base, scores, kept):
    scripted, seen, real = iter(scores), {}, loop.evaluate_samples

    def evaluate(segmenter, samples, details=False):
        if details:
            return real(segmenter, samples, details=True)
        return SimpleNamespace(miou=next(scripted), seconds=1.0)

    def remember(event):
        seen[event.step] = {name: t.clone() for name, t in event.trainer.model.state_dict().items()}

    monkeypatch.setattr(loop, "evaluate_samples", evaluate)
    monkeypatch.setattr(loop, "chance_margin", lambda _: 0.05)
    train(scenes, tmp_path, base, steps=20, callbacks=[remember])
    assert [row["step"] for row in store.read_log(tmp_path) if "val_miou" in row] == [5, 10, 15, 20]
    torch.testing.assert_close(weights(tmp_path), seen[kept], atol=0, rtol=0, check_stride=False)


@pytest.mark.parametrize(("reading", "end"), [(5, 30), (40, 40 + 0.4 * 30 + 1)])
def test_a_time_budget_covers_everything_but_leaves_time_to_train(
    scenes, tmp_path, monkeypatch, reading, end
):
    """On a clock that moves only when work is done: 0.5 s a step and 0.05 s an image."""
    now = [0.0]

    def costing(function, seconds):
        def wrapped(*args, **kwargs):
            now[0] += seconds
            return function(*args, **kwargs)

        return wrapped

    monkeypatch.setattr("time.monotonic", lambda: now[0])
    monkeypatch.setattr(Learner, "step", costing(Learner.step, 0.5))
    monkeypatch.setattr(SegmentationModel, "scores", costing(SegmentationModel.scores, 0.05))
    monkeypatch.setattr(launch, "open_dataset", costing(launch.open_dataset, reading))
    train(scenes, tmp_path, time="30s")
    assert end - 3 < now[0] <= end + 1
    rates = [row["learning_rate"] for row in store.read_log(tmp_path) if "loss" in row]
    assert rates[-1] < 0.05 * max(rates)


@pytest.mark.parametrize("base", [PRACTICAL, PAPER])
def test_odd_sizes_grey_images_batch_one_and_unlabelled_crops(tmp_path, base):
    rng = np.random.default_rng(0)
    for kind in ("images", "masks"):
        (tmp_path / "data" / kind).mkdir(parents=True)
    for number, size in enumerate([(3, 5), (37, 91), (130, 17), (64, 64), (50, 51), (20, 300)]):
        image, mask = scene(rng, size)
        mask[:] = 255 if number == 3 else mask
        Image.fromarray(image).convert("RGB" if number % 2 else "L").save(
            tmp_path / f"data/images/{number}.png"
        )
        Image.fromarray(mask).save(tmp_path / f"data/masks/{number}.png")
    train(tmp_path / "data", tmp_path / "run", base, batch_size=1, steps=14, ignore=255)
    losses = [row["loss"] for row in store.read_log(tmp_path / "run") if "loss" in row]
    assert len(losses) == 14 and np.isfinite(losses).all()


def test_the_held_out_images_are_seeded_and_stored(tmp_path):
    data = write_scenes(tmp_path / "data", {"": 20})
    runs = [tmp_path / name for name in "abc"]
    for run, seed in zip(runs, (1, 1, 2), strict=True):
        train(data, run, seed=seed)
    first, again, other = map(store.read_splits, runs)
    assert first == again != other
    assert len(first["val"]) == 3 and len({*first["train"], *first["val"]}) == 20
    assert_same_weights(*runs[:2])


def test_a_second_folder_validates_and_shared_images_are_not_trained_on(tmp_path):
    data, val = write_scenes(tmp_path / "data", {"": 6}), write_scenes(tmp_path / "val", {"": 2})
    train(data, tmp_path / "run", val=val)
    assert {name: len(entries) for name, entries in store.read_splits(tmp_path / "run").items()} == {
        "train": 4,
        "val": 2,
    }


def test_one_image_trains_and_claims_no_validation_score(tmp_path):
    segmenter = train(write_scenes(tmp_path / "data", {"": 1}), tmp_path / "run")
    assert segmenter.config.scores == {} and segmenter.config.temperature == 1


def test_a_large_image_is_decoded_once_for_all_its_crops(tmp_path, monkeypatch):
    data, decoded = write_scenes(tmp_path / "data", {"train": 2, "val": 1}, size=(200, 260)), []
    real = sample_reader.read_pixels
    monkeypatch.setattr(
        sample_reader, "read_pixels", lambda *args: decoded.append(args[0].name) or real(*args)
    )
    segmenter = train(data, tmp_path / "run", scale=1, steps=10)
    assert (segmenter.config.preprocessing.scaling, segmenter.config.preprocessing.span) == ("tile", 64)
    assert len(decoded) == len(set(decoded)) == 2


def test_a_geotiff_with_five_bands_and_no_data(tmp_path):
    rasterio = pytest.importorskip("rasterio")
    image, mask = scene(np.random.default_rng(0), (2100, 2200))
    bands = np.concatenate([image, image[..., :2]], axis=2).astype(np.float32) * 10 + 1000
    bands[:300] = np.nan
    bands[900, 900] = 1e9  # a hot pixel
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(1, 0, 5e5, 0, -1, 4e6), "tiled": True}
    for kind, array in (("images", bands), ("masks", mask[..., None])):
        (tmp_path / "data" / kind).mkdir(parents=True)
        path = tmp_path / "data" / kind / "map.tif"
        with rasterio.open(
            path, "w", "GTiff", 2200, 2100, array.shape[2], dtype=array.dtype, **place
        ) as file:
            file.write(array.transpose(2, 0, 1))
    config = train(tmp_path / "data", tmp_path / "run", rgb_bands=(3, 2, 1)).config
    assert (config.architecture.bands, config.architecture.rgb_bands) == (5, (2, 1, 0))
    assert config.preprocessing.scaling == "tile"
    assert min(config.preprocessing.low) >= 1000 and max(config.preprocessing.high) < 6000
    splits = store.read_splits(tmp_path / "run")
    assert splits["val"] and all(entry.window for entry in splits["train"] + splits["val"])
    assert all(np.isfinite(row.get("loss", 0)) for row in store.read_log(tmp_path / "run"))


def test_init_matches_classes_by_name(tmp_path):
    old, new = write_scenes(tmp_path / "old"), write_scenes(tmp_path / "new", values=(0, 1, 2, 3), seed=1)
    (old / "classes.txt").write_text("ground\ncar\nboat\n")
    (new / "classes.txt").write_text("Boat\ntree\nground\ncar\n")
    train(old, tmp_path / "first", steps=5)
    base = {key: value for key, value in PRACTICAL.items() if key not in ("architecture", "pretrained")}
    train(new, tmp_path / "second", base, init=tmp_path / "first", learning_rate=1e-12, freeze_norm=True)
    before, after = weights(tmp_path / "first"), weights(tmp_path / "second")
    for name, tensor in before.items():
        if "scorer" in name or "correction" in name:
            torch.testing.assert_close(after[name][[2, 3, 0]], tensor)
        else:
            torch.testing.assert_close(after[name], tensor)
    with pytest.raises(SettingsError, match="--init takes the architecture"):
        train(new, tmp_path / "third", base, init=tmp_path / "first", model="fcn8s")


def test_nothing_is_overwritten(scenes, tmp_path):
    train(scenes, tmp_path / "run")
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    with pytest.raises(RunError, match="not overwritten"):
        train(scenes, tmp_path / "run", seed=1)
    assert_same_weights(tmp_path / "run", tmp_path / "copy")
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(RunError, match="not overwritten"):
        train(scenes, tmp_path, resume=True)


def test_bad_data_stops_the_run_and_leaves_no_folder(tmp_path):
    data = write_scenes(tmp_path / "data")
    Image.new("L", (5, 5)).save(data / "masks/train/train002.png")
    with pytest.raises(DataError, match="train002"):
        train(data, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rat": 1}, "Did you mean 'learning_rate'"),
        ({"time": "5m", "steps": 3}, "one budget"),
        ({"time": "soon"}, "not a length of time"),
        ({"steps": 0}, "steps = 0"),
        ({"device": "tpu"}, "device"),
        ({"rgb_bands": (1, 2, 4)}, "band 4"),
        ({"scale": 1, "scaling": "fit"}, "--scale is for"),
    ],
)
def test_bad_settings(scenes, tmp_path, options, message):
    with pytest.raises(SettingsError, match=message):
        train(scenes, tmp_path / "run", **options)


def test_the_demo_never_reuses_a_folder(tmp_path):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo" / "mine.txt").touch()
    result = run_demo(tmp_path / "demo", steps=2, **PRACTICAL)
    assert result.report == tmp_path / "demo-2/run/report.html" and result.report.is_file()
    assert len(list(result.predictions.glob("*_overlay.*"))) == 12


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("base", [PRACTICAL, PAPER])
def test_on_cuda(scenes, tmp_path, base):
    segmenter = train(scenes, tmp_path, base, steps=150, device="cuda", precision="auto", learning_rate=0.01)
    assert segmenter.config.scores["miou"] > 0.6


def test_init_validates_on_new_images_and_reads_labels_as_before(tmp_path):
    data = write_scenes(tmp_path / "data", {"": 20})
    train(data, tmp_path / "first", ignore=np.uint8(2), scale=1)
    write_scenes(data, {"": 26})
    config = train(data, tmp_path / "second", init=tmp_path / "first").config
    assert (len(config.classes), config.preprocessing.scaling) == (2, "tile")
    first, second = (store.read_splits(tmp_path / name) for name in ("first", "second"))
    assert second["val"] and not set(second["val"]) & set(first["train"])
    assert len(second["train"]) + len(second["val"]) == 26
    assert train(data, tmp_path / "second", resume=True).config == store.read_config(tmp_path / "second")


def test_a_strangers_source_file_is_not_taken_for_ours(scenes, tmp_path):
    (tmp_path / "source.json").write_text('{"camera": 3}')
    with pytest.raises(RunError, match="not overwritten"):
        train(scenes, tmp_path, resume=True)


def test_architecture_flags_as_typed(scenes, tmp_path):
    flags = [
        "--architecture.token",
        "32",
        "--architecture.neck-width",
        "8",
        "--architecture.slave_layers",
        "1,3",
    ]
    config = write_toml(tmp_path / "toy.toml", steps=1)
    main(["train", str(scenes), "--out", str(tmp_path / "run"), "--config", str(config), *flags])
    spec = store.read_config(tmp_path / "run").architecture
    assert (spec.token, spec.neck_width, spec.slave_layers) == (32, 8, (1, 3))


def test_a_training_split_with_one_class_is_refused(tmp_path):
    write_scenes(tmp_path / "data", {"train": 3}, values=(0,))
    with pytest.raises(DataError, match="too few classes"):
        train(write_scenes(tmp_path / "data", {"val": 2}), tmp_path / "run")


def test_overwrite_never_replaces_the_datas_split_list(tmp_path):
    data = write_scenes(tmp_path / "data", {"": 4})
    text = json.dumps({"train": ["000", "001", "002"], "test": ["003"]})
    (data / "splits.json").write_text(text)
    with pytest.raises(RunError, match="part of the data"):
        train(data, data, overwrite=True)
    assert (data / "splits.json").read_text() == text


def test_evaluate_may_replace_the_runs_report_until_it_is_edited(scenes, tmp_path):
    train(scenes, tmp_path / "run")
    report = tmp_path / "run" / "report.html"
    command = ["evaluate", str(tmp_path / "run"), str(scenes), "--report", str(report)]
    main(command)
    report.write_text("mine")
    with pytest.raises(SystemExit):
        main(command)
    assert report.read_text() == "mine"


def test_overwrite_replaces_the_run_and_nothing_of_the_users(scenes, tmp_path):
    train(scenes, tmp_path / "run", steps=9)
    mine = [tmp_path / "run" / name for name in ("notes.txt", ".thesis.partial.docx")]
    for path in mine:
        path.write_text("mine")
    with pytest.raises(DataError):
        train(tmp_path / "nowhere", tmp_path / "run", overwrite=True)
    assert store.read_config(tmp_path / "run").settings["steps"] == 9
    train(scenes, tmp_path / "run", overwrite=True)
    assert max(row["step"] for row in store.read_log(tmp_path / "run")) == 3
    assert [path.read_text() for path in mine] == ["mine", "mine"]


def test_init_keeps_a_value_as_a_class_in_other_data(tmp_path):
    train(write_scenes(tmp_path / "old"), tmp_path / "first", ignore=2)
    other = write_scenes(tmp_path / "other", seed=1)
    assert train(other, tmp_path / "second", init=tmp_path / "first").classes.values == [0, 1, 2]
    (other / "classes.txt").write_text("class 0\nclass 1\n")  # now 2 is no class of theirs either
    assert train(other, tmp_path / "third", init=tmp_path / "first").classes.values == [0, 1]


def test_a_short_time_still_scores_the_whole_small_split(tmp_path):
    data = write_scenes(tmp_path / "data", {"train": 4, "val": 25})
    scores = train(data, tmp_path / "run", time=0.3).config.scores
    assert (scores["images"], scores["sampled"]) == (25, False)
