import numpy as np
from PIL import Image

from msnet.data.reading.processes import Processes
from msnet.inference.files import plan_jobs, predict_files
from tests.inference.helpers import build, photo
from tests.toys import toy_config


def test_the_path_of_a_gpu_writes_the_same_masks_and_names_a_bad_file(tmp_path, monkeypatch):
    monkeypatch.setattr("msnet.data.reading.processes._FEWEST_JOBS", 1)
    _, segmenter = build(toy_config(5))
    segmenter.backend.assembler_threads = segmenter.backend.reader_threads = 2
    segmenter.backend.batch_pixels = 1
    (tmp_path / "in").mkdir()
    for number in range(6):
        Image.fromarray(photo(48, 63, number)).save(tmp_path / f"in/{number}.jpg")
    (tmp_path / "in/3.jpg").write_text("no picture")
    jobs = plan_jobs([tmp_path / "in"], tmp_path / "out")
    with Processes(3) as processes:
        outcome = predict_files(segmenter, jobs, tmp_path / "out", processes=processes)
        assert processes._idle
    assert "3.jpg cannot be read" in outcome.failed[jobs[3]]
    assert len(outcome.done) == 5
    for job in outcome.done:
        with Image.open(job.mask) as mask:
            mask.verify()
        with Image.open(job.mask) as mask:
            np.testing.assert_array_equal(mask, segmenter.predict(job.image).labels)
            assert mask.getpalette()[:15] == segmenter.classes.colours.ravel().tolist()
