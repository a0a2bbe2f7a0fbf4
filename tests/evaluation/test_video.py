import json

import numpy as np
import pytest
from PIL import Image

import msnet
from msnet.cli import main
from tests.inference.video.clips import pan
from tests.toys import toy_run


def test_frames_are_scored_in_the_order_of_their_numbers(tmp_path, capsys):
    run, frames = toy_run(tmp_path / "run"), pan(12, step=1)
    truths = [frame.argmax(axis=2).astype(np.uint8) for frame in frames]
    for folder, pictures in (("images", frames), ("masks", truths)):
        (tmp_path / "data" / folder).mkdir(parents=True)
        for number, picture in enumerate(pictures):
            Image.fromarray(picture).save(tmp_path / "data" / folder / f"frame{number}.png")
    main(["evaluate", str(run), str(tmp_path / "data"), "--video", "--json"])
    result = json.loads(capsys.readouterr().out)

    assert [row["key_frames"] for row in result["video"][:4]] == [12, 4, 3, 2]
    assert result["miou"] == result["video"][-1]["miou"]
    truth = np.array(truths)
    for row in result["video"]:
        masks = np.array(
            [found.labels for found in msnet.load(run).video(frames, key_every=row["key_every"])]
        )
        ious = [np.sum((masks == n) & (truth == n)) / np.sum((masks == n) | (truth == n)) for n in range(3)]
        assert row["miou"] == pytest.approx(np.mean(ious))

    main(["evaluate", str(run), str(tmp_path / "data"), "--video"])
    assert "by motion" in capsys.readouterr().out
