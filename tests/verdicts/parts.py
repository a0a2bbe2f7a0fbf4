"""Grainy plates, of which every other one has a red flaw, and a toy model that finds it."""

import numpy as np
import torch
from PIL import Image

from msnet import store
from msnet.classes import ClassTable
from msnet.data import open_dataset
from msnet.inference import Pipeline
from tests.toys import toy_config, toy_model


def part(random, flawed, size=(64, 64)):
    light = random.normal(random.uniform(110, 130), 12, (*size, 1)).repeat(3, axis=2)
    mask = np.zeros(size, np.uint8)
    if flawed:
        top, left = random.integers(4, size[0] - 16), random.integers(4, size[1] - 16)
        mask[top : top + 10, left : left + 10] = 1
        light[mask == 1] += (60, -40, -40)
    return light.clip(0, 255).astype(np.uint8), mask


def write_parts(folder, splits, seed=0):
    random = np.random.default_rng(seed)
    for split, count in splits.items():
        for number in range(count):
            name = f"{split}{number:02}-{'bad' if number % 2 else 'good'}.png"
            for kind, array in zip(("images", "masks"), part(random, number % 2), strict=True):
                (folder / kind / split).mkdir(parents=True, exist_ok=True)
                Image.fromarray(array).save(folder / kind / split / name)
    (folder / "classes.txt").write_text("plate\nflaw\n")
    return folder


def trained_run(run, data):
    config = toy_config(classes=ClassTable.from_names(["plate", "flaw"]), scaling="tile")
    model, random = toy_model(config).train(), np.random.default_rng(1)
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(40):
        images, masks = zip(*(part(random, number) for number in range(4)), strict=True)
        logits = Pipeline(model, config)(torch.from_numpy(np.stack(images)))
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits, torch.from_numpy(np.stack(masks)).long()).backward()
        optimiser.step()
    store.save_model(run, model.eval(), config)
    samples = open_dataset(data, classes=config.classes).split("train")
    store.write_split(run, "train", [store.SeenImage(each.name, each.digest) for each in samples])
    return run
