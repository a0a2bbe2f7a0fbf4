import csv
import tarfile

import numpy as np
import pytest
from PIL import Image

import msnet
from msnet.classes import ClassTable
from msnet.cli import main
from msnet.inference import inputs, planning
from msnet.inference.files import outputs, plan_jobs
from tests.toys import scene, toy_run

CLASSES = ClassTable.from_names(["=1+1", "road", "sky"], [0, 255, 9])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return toy_run(tmp_path_factory.mktemp("run"), classes=CLASSES, scaling="tile")


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return toy_run(tmp_path_factory.mktemp("other"))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(root, *names):
    rng = np.random.default_rng(0)
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(scene(rng)[0]).save(root / name)


def predict(*arguments):
    try:
        main(["predict", *map(str, arguments)])
    except SystemExit as stop:
        return stop.code
    return 0


def listing(root):
    return sorted(path.relative_to(root).as_posix() for path in root.rglob("[!.]*") if path.is_file())


def contents(root):
    return {name: (root / name).read_bytes() for name in listing(root)}


def is_mask(path, run, image):
    return np.mean(np.array(Image.open(path)) == msnet.load(run).predict(image).labels) > 0.99


def watch(monkeypatch, stop_at):
    """Gives the stems of the images that are written. One in `stop_at` is interrupted instead."""
    seen, write = [], outputs.ImageWriter.write

    def spy(self, *arguments):
        if self.job.image.stem in stop_at:
            raise KeyboardInterrupt
        seen.append(self.job.image.stem)
        return write(self, *arguments)

    monkeypatch.setattr(outputs.ImageWriter, "write", spy)
    return seen


def test_writes_masks_overlays_confidence_and_areas(run, tmp_path, capsys):
    save(tmp_path, "in/a.1.JPG", "in/deep/b.png", "in/.hidden.png")
    options = "--overlay", "--confidence", "--areas", "areas.csv", "--least-certain", 1
    assert predict(run, "in", "--out", "out", *options) == 0
    assert listing(tmp_path / "out") == [
        *("a.1.png", "a.1_confidence.png", "a.1_overlay.jpg"),
        *("deep/b.png", "deep/b_confidence.png", "deep/b_overlay.jpg"),
    ]
    header, *rows = csv.reader((tmp_path / "areas.csv").read_text("utf-8-sig").splitlines())
    assert header[2:5] == ["'=1+1", "road", "sky"]
    for row, stem in zip(rows, ["a.1", "deep/b"], strict=True):
        expected, mask = msnet.load(run).predict(row[0]), Image.open(f"out/{stem}.png")
        assert np.array_equal(mask, expected.labels)
        assert np.array_equal(mask.convert("RGB"), CLASSES.colours[expected.indices])
        assert (
            np.abs(np.array(Image.open(f"out/{stem}_confidence.png")) - expected.confidence * 255).max()
            < 0.51
        )
        assert list(map(int, row[2:5])) == [(expected.labels == value).sum() for value in CLASSES.values]
        assert float(row[1]) == pytest.approx(expected.confidence.mean(), abs=1e-4)
    assert capsys.readouterr().out.endswith(f"  {min(rows, key=lambda row: row[1])[0]}\n")
    assert predict(run, "in", "--out", "sampled", "--areas", "sampled.csv") == 0
    _, *sampled = csv.reader((tmp_path / "sampled.csv").read_text("utf-8-sig").splitlines())
    assert float(sampled[0][1]) == pytest.approx(float(rows[0][1]), abs=0.01)


def test_no_two_outputs_share_a_name(tmp_path):
    names = ["a.jpg", "a.png", "a.jpg.bmp", "b.jpg", "B.bmp", "c.jpg", "c_confidence.jpg", "d.tif", "d.jpg"]
    save(tmp_path, *(f"in/{name}" for name in names), "monday/1.jpg", "tuesday/1.jpg")
    jobs = plan_jobs([tmp_path / "in", tmp_path / "in/a.jpg"], tmp_path / "out")
    assert len({str(path).lower() for job in jobs for path in job.outputs}) == 6 * len(jobs) == 6 * len(names)
    masks = {job.image.name: job.mask.name for job in jobs}
    assert [masks[name] for name in ("a.png", "c.jpg", "d.tif", "d.jpg")] == [
        "a.png.png",
        "c.png",
        "d.tif",
        "d.png",
    ]
    jobs = plan_jobs([tmp_path / "monday", tmp_path / "tuesday"], tmp_path / "out")
    assert [job.mask for job in jobs] == [tmp_path / "out/monday/1.png", tmp_path / "out/tuesday/1.png"]


def test_a_bad_file_is_reported_last_and_stops_nothing(run, tmp_path, capsys):
    save(tmp_path, "in/a.jpg", "in/c.jpg")
    (tmp_path / "in/b.jpg").write_bytes((tmp_path / "in/a.jpg").read_bytes()[:700])
    assert predict(run, "in", "--out", "out") == 1
    assert listing(tmp_path / "out") == ["a.png", "c.png"]
    assert "b.jpg cannot be read" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    "arguments",
    [("in", "--out", "labels"), ("in", "--out", "in"), ("in", "--out", "out", "--areas", "classes.csv")],
)
def test_inputs_and_labels_are_never_overwritten(run, tmp_path, capsys, arguments):
    save(tmp_path, "in/a.png", "in/b.jpg", "labels/a.png")
    (tmp_path / "classes.csv").write_text("mine")
    before = contents(tmp_path)
    assert predict(run, *arguments) == 1 and "Write somewhere else" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_a_mask_corrected_by_hand_is_kept(run, other, tmp_path, capsys):
    save(tmp_path, "in/a.jpg", "in/b.jpg")
    predict(run, "in", "--out", "out", "--overlay")
    Image.new("L", (64, 48), 9).save("out/a.png")
    assert predict(run, "in", "--out", "out", "--overlay") == 0 and "Kept 1 file" in capsys.readouterr().err
    assert predict(other, "in", "--out", "out") == 1 and "was changed" in capsys.readouterr().err
    assert listing(tmp_path / "out") == ["a.png", "b.png"]
    assert (np.array(Image.open("out/a.png")) == 9).all()
    assert is_mask("out/b.png", other, "in/b.jpg")
    assert predict(other, "in", "--out", "out", "--overwrite") == 0
    assert is_mask("out/a.png", other, "in/a.jpg")


def test_tuesday_does_not_replace_monday(run, tmp_path, capsys):
    save(tmp_path, "monday/IMG_1.jpg", "tuesday/IMG_1.jpg", "tuesday/IMG_2.jpg", "wednesday/IMG_3.jpg")
    predict(run, "monday", "--out", "p", "--overlay")
    before = contents(tmp_path)
    assert predict(run, "tuesday", "--out", "p") == 1 and "--overwrite" in capsys.readouterr().err
    assert contents(tmp_path) == before
    assert predict(run, "wednesday", "--out", "p", "--flip") == 0
    assert contents(tmp_path).items() > before.items()
    assert predict(run, "tuesday", "--out", "p", "--overwrite") == 0
    assert listing(tmp_path / "p") == ["IMG_1.png", "IMG_2.png", "IMG_3.png"]
    assert is_mask("p/IMG_1.png", run, "tuesday/IMG_1.jpg")


def test_two_models_outputs_never_mix(run, other, tmp_path, monkeypatch):
    save(tmp_path, "in/a.jpg", "in/b.jpg", "in/c.jpg")
    everything = "in", "--out", "p", "--overlay", "--confidence", "--areas", "p/areas.csv"
    predict(run, *everything)
    (tmp_path / "p/notes.txt").write_text("mine")
    before = contents(tmp_path)
    assert predict(other, "in/a.jpg", "--out", "p") == 1 and contents(tmp_path) == before
    assert predict(other, "in/a.jpg", "--out", "p", "--overwrite") == 0
    assert listing(tmp_path / "p") == ["a.png", "notes.txt"]

    assert predict(run, *everything) == 0
    watch(monkeypatch, stop_at=["b"])
    assert predict(other, "in", "--out", "p") == 130
    left = set(listing(tmp_path / "p")) - {"notes.txt"}
    assert {"a.png"} <= left <= {"a.png", "c.png"}
    assert all(is_mask(f"p/{name}", other, f"in/{name[0]}.jpg") for name in left)


def test_other_options_leave_no_stale_overlay_or_table(run, tmp_path, capsys):
    save(tmp_path, "in/a.jpg")
    predict(run, "in", "--out", "p", "--overlay", "--areas", "p/areas.csv")
    predict(run, "in", "--out", "p", "--areas", "outside.csv")
    assert listing(tmp_path / "p") == ["a.png", "a_overlay.jpg", "areas.csv"]
    assert predict(run, "in", "--out", "p", "--flip") == 0
    assert listing(tmp_path / "p") == ["a.png"]
    assert (tmp_path / "outside.csv").exists() and "outside.csv describes" in capsys.readouterr().err


def test_overwrite_takes_a_table_and_never_an_input(run, tmp_path):
    save(tmp_path, "in/a.png")
    (tmp_path / "areas.csv").write_text("mine")
    before = contents(tmp_path)
    assert predict(run, "in", "--out", "in", "--overwrite") == 1 and contents(tmp_path) == before
    assert predict(run, "in", "--out", "p", "--areas", "areas.csv", "--overwrite") == 0
    assert "mean confidence" in (tmp_path / "areas.csv").read_text()


def test_an_interrupted_job_goes_on_and_only_stale_masks_are_redone(run, other, tmp_path, monkeypatch):
    save(tmp_path, "in/a.jpg", "in/b.jpg", "in/c.jpg")
    stop_at = ["c"]
    seen = watch(monkeypatch, stop_at)

    def segmented(run, *options):
        seen.clear()
        assert predict(run, "in", "--out", "in/out", *options) == (130 if stop_at else 0)
        return "".join(sorted(seen))

    assert segmented(run) == "ab"
    stop_at.clear()
    assert segmented(run) == "c"
    assert segmented(run, "--areas", "areas.csv") == ""
    assert (tmp_path / "areas.csv").read_text().count("\n") == 4
    Image.new("RGB", (9, 9)).save("in/b.jpg")
    assert segmented(run) == "b"
    assert segmented(run, "--overlay") == "abc"
    assert segmented(other) == "abc"


def test_a_world_file_goes_with_its_mask(run, tmp_path):
    save(tmp_path, "in/a.jpg")
    (tmp_path / "in/a.jgw").write_text("2\n0\n0\n-2\n101\n899\n")
    assert predict(run, "in", "--out", "p") == 0
    assert list(map(float, (tmp_path / "p/a.pgw").read_text().split())) == [2, 0, 0, -2, 101, 899]
    (tmp_path / "in/a.jgw").unlink()
    assert predict(run, "in", "--out", "p", "--flip") == 0
    assert listing(tmp_path / "p") == ["a.png"]


@pytest.mark.parametrize("in_pieces", [False, True])
def test_a_geotiff_keeps_its_place_and_its_no_data(tmp_path, monkeypatch, in_pieces):
    rasterio = pytest.importorskip("rasterio")
    run = toy_run(tmp_path / "run", bands=5, dtype="float32", scaling="tile", span=128)
    pixels = np.kron(np.random.default_rng(0).uniform(0, 255, (5, 6, 8)), np.ones((50, 50))).astype("f4")
    pixels[:, :20], pixels[3, 100, 100] = -9999, np.nan
    place = {"crs": "EPSG:32640", "transform": rasterio.Affine(0.5, 0, 3e5, 0, -0.5, 27e5)}
    with rasterio.open(
        "a.tiff", "w", width=400, height=300, count=5, dtype="float32", nodata=-9999, **place
    ) as file:
        file.write(pixels)
    expected = msnet.load(run).predict("a.tiff").labels
    expected[:20] = expected[100, 100] = 255
    if in_pieces:
        monkeypatch.setattr(inputs, "_HELD_PIXELS", 1)
        monkeypatch.setattr(planning, "_ONE_PIECE_PIXELS", 1)
        monkeypatch.setattr(planning, "_PIECE_SIDE", 256)
    assert predict(run, "a.tiff", "--out", "out", "--overlay", "--confidence") == 0
    for name in ("a_overlay", "a_confidence", "a"):
        with rasterio.open(f"out/{name}.tif") as file:
            assert (file.crs.to_string(), file.transform) == tuple(place.values())
            values, nodata = file.read(1), file.nodata
    assert np.array_equal(values, expected) and nodata == 255


def test_voc_archive(run, tmp_path, capsys):
    save(tmp_path, "JPEGImages/2008_000006.jpg")
    assert predict(run, "JPEGImages", "--out", "out", "--voc-archive", "voc.tgz") == 1
    assert "0 to 20" in capsys.readouterr().err and not (tmp_path / "out").exists()
    assert (
        predict(toy_run(tmp_path / "run", 21), "JPEGImages", "--out", "out", "--voc-archive", "voc.tgz") == 0
    )
    with tarfile.open("voc.tgz") as archive:
        assert archive.getnames() == ["results/VOC2011/Segmentation/comp6_test_cls/2008_000006.png"]
        assert (
            archive.extractfile(archive.getnames()[0]).read()
            == (tmp_path / "out/2008_000006.png").read_bytes()
        )
