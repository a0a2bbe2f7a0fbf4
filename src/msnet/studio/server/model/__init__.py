"""The model behind the page's overlay."""

from msnet.studio.server.model.background import Background
from msnet.studio.server.model.overlay_model import OverlayModel

__all__ = ["Background", "OverlayModel"]
