"""What brings the files of an earlier format version up to the present one, as they are read.

Format 2 names the practical family's layers as timm does, and adds the checksum of the weights.
In its checkpoints, the links' rate is a learning rate; in format 1, SGD scaled their gradient by it.
"""

import re
from typing import Any

from torch import Tensor

_FORMAT_1_NAMES = (
    (r"(^|[./])slave\.(blocks|cls_token|norm|patch_embed|pos_embed)\b", r"\1slave.vit.\2"),
    (r"(\.body\.\d+)\.first\.0\.", r"\1.conv1."),
    (r"(\.body\.\d+)\.first\.1\.", r"\1.bn1."),
    (r"(\.body\.\d+)\.second\.0\.", r"\1.conv2."),
    (r"(\.body\.\d+)\.second\.1\.", r"\1.bn2."),
)


def present_name(name: str) -> str:
    """The name that a tensor of a model or a checkpoint has now. A present name is left as it is.

    It goes by the name and not by the version, since tuning rewrites a run's config and leaves its weights.
    """
    for old, new in _FORMAT_1_NAMES:
        name = re.sub(old, new, name)
    return name


def migrate_checkpoint(config: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Change `tensors` in place. `config` is the checkpoint's, as it was stored."""
    link_rate = config["settings"]["link_rate"]
    if config["format_version"] == 1 and link_rate:
        for name, tensor in tensors.items():
            if name.endswith("/momentum_buffer") and re.search(r"\.net\.[UW]\.", name):
                tensor /= link_rate
