import shutil

import pytest

from msnet import store
from msnet.data import DataOptions, block_of, open_dataset
from msnet.errors import DataError
from msnet.evaluation import select_samples
from msnet.images import Window
from tests.toys import toy_run, write_scenes


@pytest.fixture
def run(tmp_path):
    return toy_run(tmp_path / "run")


def remember(run, **splits):
    for name, samples in splits.items():
        store.write_split(
            run, name, [store.SeenImage(each.name, each.digest, each.window) for each in samples]
        )


def select(run, data, split=None, **options):
    return select_samples(run, data, DataOptions(), split, **options)


def digests(samples):
    return sorted(sample.digest for sample in samples)


@pytest.fixture
def unsplit(run, tmp_path):
    """A folder of six images, of which the run held the last two out."""
    data = write_scenes(tmp_path / "data", {"": 6})
    samples = open_dataset(data).split("all")
    remember(run, train=samples[:4], val=samples[4:])
    return data, samples


def test_the_training_folder_gives_its_held_out_images_even_when_renamed(run, unsplit, tmp_path):
    data, samples = unsplit
    for path in list(data.rglob("*.png")):
        path.rename(path.with_stem(f"new{9 - int(path.stem)}"))
    chosen = select(run, shutil.move(data, tmp_path / "moved"))
    assert digests(chosen.samples) == digests(samples[4:])
    assert chosen.trained == 0
    assert "validation" in chosen.description
    assert "temperature" in chosen.description
    assert str(tmp_path) not in chosen.description


def test_named_splits_of_a_folder_that_has_none(run, unsplit):
    data, samples = unsplit
    assert digests(select(run, data, "val").samples) == digests(samples[4:])
    assert digests(select(run, data, "train").samples) == digests(samples[:4])
    everything = select(run, data, "all")
    assert (len(everything.samples), everything.trained) == (6, 4)
    assert "trained on 4 of them" in everything.description
    with pytest.raises(DataError, match="test"):
        select(run, data, "test")


def test_a_new_folder_is_scored_whole(run, unsplit, tmp_path):
    chosen = select(run, write_scenes(tmp_path / "new", {"": 5}, seed=1))  # the same names, other pictures
    assert len(chosen.samples) == 5
    assert "None of them" in chosen.description


def test_a_folder_of_nothing_but_training_images_says_so(run, unsplit):
    data, samples = unsplit
    remember(run, train=samples, val=[])
    chosen = select(run, data)
    assert chosen.trained == 6
    assert "trained on them" in chosen.description


def test_validation_is_the_default_and_test_is_independent(run, tmp_path):
    data = write_scenes(tmp_path / "data", {"train": 3, "val": 2, "test": 4})
    splits = open_dataset(data).splits
    remember(run, train=splits["train"], val=splits["val"])
    assert digests(select(run, data).samples) == digests(splits["val"])
    assert "--split test" in select(run, data).description
    assert "None of them" in select(run, data, "test").description

    for kind in ("images", "masks"):
        shutil.copy(data / kind / "train/train000.png", data / kind / "test/leak.png")
    assert "trained on 1 of them" in select(run, data, "test").description


def test_without_a_val_folder_the_default_is_the_hold_out_or_else_test(run, tmp_path):
    own, new = (write_scenes(tmp_path / str(seed), {"train": 4, "test": 3}, seed=seed) for seed in (0, 1))
    train = open_dataset(own).split("train")
    remember(run, train=train[1:], val=train[:1])
    assert digests(select(run, own).samples) == digests(select(run, own, "val").samples) == digests(train[:1])
    assert digests(select(run, new).samples) == digests(open_dataset(new).split("test"))


@pytest.mark.parametrize("split", [None, "val"])
def test_a_crf_score_never_rests_on_what_the_tuning_saw(run, unsplit, split):
    data, samples = unsplit
    remember(run, tuning=samples[4:5])
    assert len(select(run, data, split).samples) == 2
    chosen = select(run, data, split, crf=True)
    assert digests(chosen.samples) == digests(samples[5:])
    assert "CRF was tuned on" in chosen.description
    remember(run, tuning=samples[4:])
    with pytest.raises(DataError, match="tuned on every image"):
        select(run, data, split, crf=True)


def test_only_the_held_out_blocks_of_a_huge_image_are_scored(run, tmp_path):
    data = write_scenes(tmp_path / "data", {"": 1}, size=(64, 200))
    dataset = open_dataset(data)
    (image,) = dataset.split("all")
    blocks = [block_of(image, dataset.classes, Window(0, left, 64, 60)) for left in (0, 70, 140)]
    remember(run, train=blocks[:1], val=blocks[1:], tuning=blocks[1:2])
    assert [sample.window for sample in select(run, data).samples] == [block.window for block in blocks[1:]]
    assert digests(select(run, data, crf=True).samples) == digests(blocks[2:])
    assert select(run, data, "all").trained == 1


def test_images_that_an_earlier_run_trained_on_count_as_trained(run, unsplit):
    data, samples = unsplit
    remember(run, init=samples[4:5])
    assert digests(select(run, data).samples) == digests(samples[5:])
    assert select(run, data, "val").trained == 1


def test_a_published_run_cannot_vouch_for_the_images(run, tmp_path):
    assert "cannot be ruled out" in select(run, write_scenes(tmp_path / "data")).description
