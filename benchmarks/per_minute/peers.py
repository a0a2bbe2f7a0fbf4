"""The peers, behind MSNet's model interface, so that they share its data path, loss and inference."""

from typing import NamedTuple

from torch import Tensor, nn

from msnet.models import Context, Logits, PaperSpec, SegmentationModel, create_model
from msnet.models.practical import CORRECTION_RATE, PracticalModel
from msnet.models.weights import load_pretrained

_RESNET = "resnet18.tv_in1k"  # torchvision's weights, which are smp's default
# As multiples of the peer's rate: a fine-tuned DINOv2's transformer, and smp's last layer.
_RATES = {"0.": 0.003, "segmentation_head.": CORRECTION_RATE}


class Peer(NamedTuple):
    title: str
    learning_rate: float  # the best in `--study rates`
    crop: int
    batch_size: int


PEERS = {
    "unet": Peer("smp U-Net", 3e-4, 192, 4),
    "fpn": Peer("smp FPN", 3e-4, 192, 4),
    "deeplab": Peer("smp DeepLabV3+", 1e-3, 192, 4),
    "dinov2-frozen": Peer("DINOv2-S, frozen", 3e-3, 224, 4),
    "dinov2-tuned": Peer("DINOv2-S, fine-tuned", 3e-3, 224, 2),
}


class PeerModel(SegmentationModel):
    spec = PaperSpec()  # read only for its three bands and its lack of a Slave
    multiple, mean, std = 32, PracticalModel.mean, PracticalModel.std
    slave = neck = None

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.master, self.context_shapes = net, []

    def look(self, images: Tensor) -> Context:
        return []

    def segment(self, images: Tensor, context: Context, *, slave: bool = True) -> Logits:
        return Logits(self.master(self.pad(images)), None)

    def rate_factors(self) -> dict[nn.Parameter, float]:
        factors = {}
        for name, parameter in self.master.named_parameters():
            for start, factor in _RATES.items():
                if name.startswith(start):
                    factors[parameter] = factor
        return factors

    def class_layers(self) -> list[nn.Conv2d]:
        return [layer for layer in self.modules() if isinstance(layer, nn.Conv2d)][-1:]


def build_peer(name: str, num_classes: int) -> PeerModel:
    if name.startswith("dinov2"):
        # The head is the neck and scorer that our Slave has.
        ours = create_model("msnet-small", num_classes, slave_only=True)
        ours.slave.requires_grad_(name == "dinov2-tuned")
        peer = PeerModel(nn.Sequential(ours.slave, ours.neck, ours.scorer))
        peer.multiple = ours.multiple
        return peer

    import segmentation_models_pytorch as smp

    # Their last enlargement is left to the loss and to prediction, which do it more cheaply.
    kind, options = {
        "unet": (smp.Unet, {}),
        "fpn": (smp.FPN, {"upsampling": 1}),
        "deeplab": (smp.DeepLabV3Plus, {"upsampling": 1}),
    }[name]
    net = kind("resnet18", encoder_weights=None, classes=num_classes, **options)
    load_pretrained(net.encoder, _RESNET)
    return PeerModel(net)
