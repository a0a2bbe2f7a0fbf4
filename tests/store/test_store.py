import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import msnet
from msnet import store
from msnet.errors import RunError
from msnet.images import Window
from tests.toys import toy_config, toy_model, toy_run

FORMAT_1 = Path(__file__).parent / "format-1"


STORED_RUNS = [path.parent for path in sorted(FORMAT_1.parent.glob("format-*/*/expected.npy"))]


@pytest.mark.parametrize("folder", STORED_RUNS, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_every_format_loads_for_good(folder):
    """Never write these folders again: they stand for what users have stored."""
    prediction = msnet.load(folder, precision="fp32", device="cpu").predict(FORMAT_1 / "image.png")
    expected = np.load(folder / "expected.npy").astype(np.float32)
    np.testing.assert_allclose(prediction.probabilities, expected, atol=2e-3)
    assert (prediction.labels == np.asarray(Image.open(folder / "expected.png"))).mean() > 0.995


def edit(run, change):
    config = json.loads((run / "config.json").read_text())
    change(config)
    (run / "config.json").write_text(json.dumps(config))


def cut(path):
    path.write_bytes(path.read_bytes()[:-100])


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-1000] ^= 1
    path.write_bytes(content)


def resave(run, change):
    weights = {name: tensor.clone() for name, tensor in load_file(run / "model.safetensors").items()}
    change(weights)
    save_file(weights, run / "model.safetensors")


def test_format_1_weights_that_are_not_finite_are_refused(tmp_path):
    run = shutil.copytree(FORMAT_1 / "practical", tmp_path / "run")
    resave(run, lambda weights: weights["scorer.bias"].fill_(torch.inf))
    with pytest.raises(RunError, match="not finite"):
        msnet.load(run)


def test_format_1_weights_still_load_once_their_config_is_written_again(tmp_path):
    run = shutil.copytree(FORMAT_1 / "practical", tmp_path / "run")
    store.write_config(run, store.read_config(run))
    before, after = store.load_model(FORMAT_1 / "practical")[0], store.load_model(run)[0]
    torch.testing.assert_close(after.state_dict(), before.state_dict())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: cut(run / "model.safetensors"), "model.safetensors is cut short"),
        (lambda run: cut(run / "config.json"), "config.json is cut short"),
        (lambda run: (run / "model.safetensors").unlink(), "has no model.safetensors"),
        (lambda run: (run / "config.json").unlink(), "not a run folder"),
        (lambda run: (run / "config.json").write_text('{"model_type": "bert"}'), "not written by MSNet"),
        (lambda run: edit(run, lambda c: c.update(format_version=3)), "format 3.*Upgrade"),
        (lambda run: edit(run, lambda c: c.pop("classes")), "'classes' is missing"),
        (lambda run: edit(run, lambda c: c["architecture"].update(neck_width=24)), "does not fit"),
        (lambda run: edit(run, lambda c: c["architecture"].update(wings=2)), "newer MSNet"),
        (lambda run: flip_a_bit(run / "model.safetensors"), "does not match its checksum"),
        (lambda run: resave(run, lambda w: w["scorer.bias"].add_(1)), "does not match the checksum"),
        (lambda run: edit(run, lambda c: c.update(temperature=0)), "temperature must"),
        (lambda run: edit(run, lambda c: c.update(temperature=float("nan"))), "temperature must"),
        (lambda run: edit(run, lambda c: c["preprocessing"].update(std=[1, 0, 1])), "std must"),
        (lambda run: edit(run, lambda c: c["preprocessing"].update(high=[0, 0, 0])), "above low"),
        (lambda run: edit(run, lambda c: c["preprocessing"].update(mean=[0.5])), "each channel"),
        (lambda run: edit(run, lambda c: c["preprocessing"].update(size=0)), "size must"),
        (lambda run: edit(run, lambda c: c["preprocessing"].update(span=-4)), "span must"),
        (lambda run: edit(run, lambda c: c["architecture"].update(rgb_bands=[0, 1, 7])), "rgb_bands"),
        (lambda run: (run / "config.json").write_text("[" * 100_000), "is not JSON"),
        (shutil.rmtree, "no run folder"),
    ],
)
def test_a_damaged_run_gets_a_clear_message(tmp_path, damage, message):
    run = toy_run(tmp_path / "run")
    damage(run)
    with pytest.raises(RunError, match=message):
        msnet.load(run)


def test_weights_that_are_not_finite_are_never_saved(tmp_path):
    before = (toy_run(tmp_path) / "model.safetensors").read_bytes()
    model = toy_model(toy_config())
    model.scorer.bias.data[0] = float("nan")
    with pytest.raises(RunError, match="not finite"):
        store.save_model(tmp_path, model, toy_config())
    assert (tmp_path / "model.safetensors").read_bytes() == before


def test_a_hub_id_fetches_the_two_files(tmp_path, monkeypatch):
    snapshot, asked = toy_run(tmp_path / "abc123"), []

    def download(repository, name, revision=None):
        asked.append((repository, name, revision))
        return str(snapshot / name)

    monkeypatch.setattr("msnet.store.saved_model.hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    assert len(msnet.load("someone/roads").classes) == 3
    assert asked == [("someone/roads", "config.json", None), ("someone/roads", "model.safetensors", "abc123")]
    (tmp_path / "runs").mkdir()
    with pytest.raises(RunError, match="no run folder"):
        msnet.load("runs/mistyped")
    assert len(asked) == 2


def test_records_round_trip_and_survive_a_cut_row(tmp_path):
    entries = [store.SeenImage("ä/1.png", "00"), store.SeenImage("big.tif", "01", Window(1, 2, 3, 4))]
    store.write_split(tmp_path, "val", entries)
    store.write_split(tmp_path, "tuning", entries[:1])
    assert store.read_splits(tmp_path) == {"val": entries, "tuning": entries[:1]}
    (tmp_path / store.LOG).write_text('{"step": 1}\n{"step": 2, "lo')
    assert store.read_log(tmp_path) == [{"step": 1}]


def test_tensors_that_were_read_do_not_hold_on_to_their_file(tmp_path):
    """A resumed run keeps some while it replaces the checkpoint, which Windows refuses for a mapped file."""
    path = tmp_path / "checkpoint.safetensors"
    store.write_tensors(path, {"best": torch.ones(4)})
    tensors, _ = store.read_tensors(path)
    with path.open("rb+") as file:
        file.seek(-16, 2)
        file.write(bytes(16))
    assert tensors["best"].tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("text", ["3\n", "[" * 100_000 + "\n"], ids=["number", "nested"])
def test_damaged_records_are_named(tmp_path, text):
    for name, read in ((store.LOG, store.read_log), (store.SPLITS, store.read_splits)):
        (tmp_path / name).write_text(text)
        with pytest.raises(RunError, match=f"{name} is damaged"):
            read(tmp_path)
