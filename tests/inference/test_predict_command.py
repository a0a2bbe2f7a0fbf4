import csv
import tarfile

import numpy as np
import pytest
from PIL import Image

import msnet
from msnet.classes import ClassTable
from msnet.cli import main
from msnet.inference import inputs, planning
from msnet.inference.jobs import plan
from tests.toys import scene, toy_run

CLASSES = ClassTable.from_names(["=1+1", "road", "sky"], [0, 255, 9])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return toy_run(tmp_path_factory.mktemp("run"), classes=CLASSES, scaling="tile")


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


def test_writes_masks_overlays_confidence_and_areas(run, tmp_path, capsys):
    save(tmp_path, "in/a.1.JPG", "in/deep/b.png", "in/.hidden.png")
    options = "--overlay", "--confidence", "--areas", "areas.csv", "--least-certain", 1
    assert predict(run, "in", "--out", "out", *options) == 0
    assert listing(tmp_path / "out") == [
        *("a.1.png", "a.1_confidence.png", "a.1_overlay.jpg"),
        *("deep/b.png", "deep/b_confidence.png", "deep/b_overlay.jpg"),
    ]
    header, *rows = csv.reader((tmp_path / "areas.csv").read_text("utf-8-sig").splitlines())
    assert header[2:] == ["'=1+1", "road", "sky"]
    for row, stem in zip(rows, ["a.1", "deep/b"], strict=True):
        expected, mask = msnet.load(run).predict(row[0]), Image.open(f"out/{stem}.png")
        assert np.array_equal(mask, expected.labels)
        assert np.array_equal(mask.convert("RGB"), CLASSES.colours[expected.indices])
        assert (
            np.abs(np.array(Image.open(f"out/{stem}_confidence.png")) - expected.confidence * 255).max()
            < 0.51
        )
        assert list(map(int, row[2:])) == [(expected.labels == value).sum() for value in CLASSES.values]
        assert float(row[1]) == pytest.approx(expected.confidence.mean(), abs=1e-4)
    assert capsys.readouterr().out.endswith(f"  {min(rows, key=lambda row: row[1])[0]}\n")
    assert predict(run, "in", "--out", "sampled", "--areas", "sampled.csv") == 0
    _, *sampled = csv.reader((tmp_path / "sampled.csv").read_text("utf-8-sig").splitlines())
    assert float(sampled[0][1]) == pytest.approx(float(rows[0][1]), abs=0.01)


def test_no_two_outputs_share_a_name(tmp_path):
    names = ["a.jpg", "a.png", "a.jpg.bmp", "b.jpg", "B.bmp", "c.jpg", "c_confidence.jpg", "d.tif", "d.jpg"]
    save(tmp_path, *(f"in/{name}" for name in names), "monday/1.jpg", "tuesday/1.jpg")
    jobs = plan([tmp_path / "in", tmp_path / "in/a.jpg"], tmp_path / "out")
    assert len({str(path).lower() for job in jobs for path in job[1:]}) == 3 * len(jobs) == 3 * len(names)
    masks = {job.image.name: job.mask.name for job in jobs}
    assert [masks[name] for name in ("a.png", "c.jpg", "d.tif", "d.jpg")] == [
        "a.png.png",
        "c.png",
        "d.tif",
        "d.png",
    ]
    jobs = plan([tmp_path / "monday", tmp_path / "tuesday"], tmp_path / "out")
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
    before = {name: (tmp_path / name).read_bytes() for name in listing(tmp_path)}
    assert predict(run, *arguments) == 1 and "would overwrite" in capsys.readouterr().err
    assert {name: (tmp_path / name).read_bytes() for name in listing(tmp_path)} == before


def test_a_mask_corrected_by_hand_is_kept(run, tmp_path, capsys):
    save(tmp_path, "in/a.jpg", "in/b.jpg")
    predict(run, "in", "--out", "out")
    Image.new("L", (64, 48), 9).save("out/a.png")
    assert predict(run, "in", "--out", "out", "--flip") == 1 and "was changed" in capsys.readouterr().err
    assert (np.array(Image.open("out/a.png")) == 9).all()
    assert np.array_equal(Image.open("out/b.png"), msnet.load(run).predict("in/b.jpg", flip=True).labels)


def test_an_interrupted_job_goes_on_and_only_stale_masks_are_redone(run, tmp_path, monkeypatch):
    save(tmp_path, "in/a.jpg", "in/b.jpg", "in/c.jpg")
    seen, stream, stop_at = [], msnet.Segmenter.stream, ["c.jpg"]

    def spy(self, source, **options):
        if str(source)[3:] in stop_at:
            raise KeyboardInterrupt
        seen.append(str(source)[3])
        return stream(self, source, **options)

    def segmented(run, *options):
        seen.clear()
        assert predict(run, "in", "--out", "in/out", *options) == (130 if stop_at else 0)
        return "".join(seen)

    monkeypatch.setattr(msnet.Segmenter, "stream", spy)
    assert segmented(run) == "ab"
    stop_at.clear()
    assert segmented(run) == "c"
    assert (
        segmented(run, "--areas", "areas.csv") == "" and (tmp_path / "areas.csv").read_text().count("\n") == 4
    )
    Image.new("RGB", (9, 9)).save("in/b.jpg")
    assert segmented(run) == "b"
    assert segmented(run, "--overlay") == "abc"
    assert segmented(toy_run(tmp_path / "other")) == "abc"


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
