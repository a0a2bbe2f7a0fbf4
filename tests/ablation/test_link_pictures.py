import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

import msnet
from msnet.ablation.link_pictures import link_additions
from msnet.models import find_spec
from tests.toys import TOY_BACKBONE, toy_config, toy_model, toy_run


def test_the_links_additions_are_all_that_a_block_gains():
    model = toy_model(toy_config(spec=find_spec("msnet-b2", backbone=TOY_BACKBONE)))
    images, fed = torch.randn(1, 3, 64, 64), []
    model.master.net.blocks[0].body.register_forward_pre_hook(lambda _, inputs: fed.append(inputs[0]))
    additions = link_additions(model, images)
    into_first = [F.interpolate(additions[source, 1], (64, 64), mode="bilinear") for source in (1, 2, 3)]
    torch.testing.assert_close(images + sum(into_first), fed[0])
    assert len(additions) == 3 + 3 + 3 + 2 + 1


def test_the_picture_is_written_and_replaces_nothing_of_the_users(tmp_path):
    run, out = toy_run(tmp_path / "run", bands=1), tmp_path / "links.png"
    image = np.random.default_rng(0).integers(0, 256, (40, 70), np.uint8)
    assert Image.open(msnet.draw_links(run, image, out)).width > 600
    out.write_text("mine")
    with pytest.raises(FileExistsError):
        msnet.draw_links(run, image, out)
    single = toy_run(tmp_path / "single", spec=find_spec("fcn8s", backbone=TOY_BACKBONE))
    with pytest.raises(msnet.MSNetError, match="no backward links"):
        msnet.draw_links(single, image, out, overwrite=True)
