"""The CRF's settings and their ranges."""

from dataclasses import dataclass
from numbers import Integral, Real

from msnet.errors import SettingsError

_RANGES = {
    "appearance_weight": (0, 1000),
    "appearance_xy": (0.01, 1_000_000),
    "appearance_rgb": (0.01, 1_000_000),
    "smoothness_weight": (0, 1000),
    "smoothness_xy": (0.01, 100),  # the separable filter's cost grows with its width
    "iterations": (0, 1000),
}


@dataclass(frozen=True)
class CRFSettings:
    """The defaults are DeepLab's published settings for ResNet. Widths are standard deviations."""

    appearance_weight: float = 4.0  # how strongly near pixels of like colour pull towards one class
    appearance_xy: float = 67.0  # "near", in pixels
    appearance_rgb: float = 3.0  # "like", in levels of 0..255
    smoothness_weight: float = 3.0  # how strongly neighbours pull, whatever their colour
    smoothness_xy: float = 1.0  # "neighbours", in pixels
    iterations: int = 10

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value, whole = getattr(self, name), name == "iterations"
            if not isinstance(value, Integral if whole else Real) or not low <= float(value) <= high:
                kind = "a whole number" if whole else "a number"
                raise SettingsError(f"The CRF's {name} is {value!r}. Give {kind} from {low} to {high:,}.")
            # Plain numbers, so that settings made from numpy's can be stored as JSON.
            object.__setattr__(self, name, int(float(value)) if whole else float(value))

    @property
    def changes_nothing(self) -> bool:
        return self.iterations == 0 or self.appearance_weight == self.smoothness_weight == 0


NO_CHANGE = CRFSettings(appearance_weight=0, smoothness_weight=0, iterations=0)
