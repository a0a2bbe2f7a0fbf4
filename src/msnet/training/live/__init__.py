"""Learning from strokes as they are drawn, and choosing what to label next. See docs/strokes.md."""

from msnet.training.live.chooser import Chooser, Suggestion
from msnet.training.live.image_labels import UNLABELLED
from msnet.training.live.live_images import LiveImage
from msnet.training.live.live_learner import LiveLearner
from msnet.training.live.overlay import LivePrediction

__all__ = ["UNLABELLED", "Chooser", "LiveImage", "LiveLearner", "LivePrediction", "Suggestion"]
