"""Telling doubtful labels from the model's own mistakes."""

from collections import Counter

import numpy as np

from msnet.evaluation import Evaluation
from msnet.evaluation.gallery import Doubt
from msnet.report.class_rows import FEWEST_IMAGES, ROUGH_IOU

_FOUND_ELSEWHERE = 0.85  # of the labelled class
_ONE_OFF_SHARE = 0.25  # of the images in which the other class is predicted


def doubtful_labels(evaluation: Evaluation) -> list[str]:
    """The images whose labels there is evidence against, the largest disagreement first.

    That the model is sure is not enough. It must see something where the labels do not, and not the
    background where they show something. It must be good at both classes in the undisputed images. And the
    disagreement must be rare, since a regular one is a weakness of the model.
    """
    doubts = evaluation.gallery.doubts if evaluation.gallery else {}
    if not doubts:
        return []
    commonest = evaluation.scores.labelled.argmax()
    repeats = Counter(doubt[:2] for doubt in doubts.values())
    credible = set()
    for (given, said), count in repeats.items():
        if said != commonest and _is_one_off(evaluation, doubts, given, said, count):
            credible.add((given, said))
    names = [name for name, doubt in doubts.items() if doubt[:2] in credible]
    return sorted(names, key=lambda name: (-doubts[name].share, name))


def _is_one_off(evaluation: Evaluation, doubts: dict[str, Doubt], given: int, said: int, count: int) -> bool:
    others = [np.zeros((4, 0), np.int64)]
    for image in evaluation.per_image:
        if image.name not in doubts or doubts[image.name][:2] != (given, said):
            others.append(image.counts)
    index, hits, labelled, predicted = np.concatenate(others, axis=1)
    of_given, of_said = index == given, index == said
    if min(np.count_nonzero(labelled[of_given]), np.count_nonzero(labelled[of_said])) < FEWEST_IMAGES:
        return False
    recall = hits[of_given].sum() / labelled[of_given].sum()
    iou = hits[of_said].sum() / (labelled + predicted - hits)[of_said].sum()
    is_rare = count <= _ONE_OFF_SHARE * (count + np.count_nonzero(predicted[of_said]))
    return bool(recall >= _FOUND_ELSEWHERE and iou >= ROUGH_IOU and is_rare)
