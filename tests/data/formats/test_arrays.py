import io
import zipfile

import numpy as np
import pytest
from scipy.io import savemat

from msnet.data.formats.array_masks import ArrayFile
from msnet.errors import DataError
from msnet.images import Window
from tests.data.builders import SIZE, rows

IDS = rows(0)
FORMS = {
    "plain.npy": lambda path: np.save(path, IDS),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(IDS.astype(">i8"))),
    "float.npy": lambda path: np.save(path, IDS[..., None].astype(np.float32)),
    "first.npy": lambda path: np.save(path, IDS[None]),
    "one-hot.npy": lambda path: np.save(path, np.eye(3, dtype=bool)[IDS]),
    "one.npz": lambda path: np.savez_compressed(path, IDS),
    "several.npz": lambda path: np.savez(path, image=IDS * 9, mask=IDS),
    "double.mat": lambda path: savemat(path, {"anything": IDS.astype(float), "scale": 0.5, "who": "me"}),
    "struct.mat": lambda path: savemat(path, {"groundTruth": {"Segmentation": IDS, "Boundaries": IDS > 1}}),
}


def read(path, window=None):
    (raw,) = ArrayFile(path).read(SIZE, [window], 1)
    return raw.codes


@pytest.mark.parametrize("name", FORMS)
def test_forms(tmp_path, name):
    FORMS[name](tmp_path / name)
    assert np.array_equal(read(tmp_path / name), IDS)
    assert np.array_equal(read(tmp_path / name, Window(3, 20, 30, 9)), IDS[3:33, 20:29])
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:150])
    with pytest.raises(DataError, match=name):
        read(tmp_path / name)


def test_objects_guesses_and_huge_arrays_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array({"masks": IDS}))
    np.savez(tmp_path / "b.npz", np.array({"masks": IDS}))
    np.savez(tmp_path / "c.npz", first=IDS, second=IDS)
    np.save(tmp_path / "d.npy", IDS / 3)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "u1", "fortran_order": False, "shape": (10**6, 10**6)}
    )
    with zipfile.ZipFile(tmp_path / "e.npz", "w") as archive:
        archive.writestr("mask.npy", header.getvalue())
    causes = {
        "a.npy": "objects",
        "b.npz": "Object",
        "c.npz": "first, second",
        "d.npy": "fractions",
        "e.npz": "limit",
    }
    for name, cause in causes.items():
        with pytest.raises(DataError, match=cause):
            read(tmp_path / name)


def test_a_compressed_struct_is_measured_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr("msnet.data.formats.array_masks._MOST_BYTES", 100_000)
    savemat(tmp_path / "small.mat", {"gt": {"mask": IDS}}, do_compression=True)
    savemat(tmp_path / "large.mat", {"gt": {"mask": IDS, "more": np.zeros(200_000)}}, do_compression=True)
    assert np.array_equal(read(tmp_path / "small.mat"), IDS)
    with pytest.raises(DataError, match="unpacks to over"):
        read(tmp_path / "large.mat")
