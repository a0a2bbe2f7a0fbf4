"""The paper's Table 2: milliseconds to train on one image and to test one, at 384x384 with 150 classes.

    python benchmarks/paper_speed.py [--models NAME ...] [--trials N] [--device cpu]

--compile also times torch.compile, and the practical family is timed at 512x512. Weights are random, so nothing is
downloaded. "Train" is a forward pass, both losses, the backward pass and an SGD step. "Test" is a forward
pass to full-size logits, with the copy of the model that `predict` uses. Each time is the fastest trial's,
as the peak is, since a shared machine's other work can only slow a trial down.
"""

import argparse
import time
from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from msnet import hardware
from msnet.inference import tuned
from msnet.inference.backends.packing import pack_convolutions
from msnet.models import MODELS, create_model, use_cuda_kernels

CLASSES = 150  # ADE20K's
PUBLISHED = {  # train and test, on a GTX Titan X
    "fcn8s": (183.4, 55.6),
    "fcn8s-f1": (195.4, 54.6),
    "fcn8s-f2": (238.4, 65.6),
    "msnet-b1": (388.3, 108.7),
    "msnet-b2": (411.7, 114.7),
    "msnet-fb1": (409.2, 113.4),
    "msnet-fb2": (475.4, 130.2),
}
LAST = torch.channels_last


def timings(work: Callable[[], object], device: torch.device, trials: int) -> list[float]:
    """Seconds per call. The first calls pack weights, compile and allocate, and are left out."""
    seconds = []
    warm_up = 1 if device.type == "cpu" else 3
    for _ in range(warm_up + trials):
        started = time.perf_counter()
        work()
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        seconds.append(time.perf_counter() - started)
    return seconds[warm_up:]


@torch.inference_mode()
def peak_rate(device: torch.device, dtype: torch.dtype) -> float:
    """FLOP/s of the fastest single call among a large matrix product and three large convolutions."""
    side, batch = (2048, 1) if device.type == "cpu" else (8192, 32)
    matrix = torch.randn(side, side, device=device, dtype=dtype)
    rates = [2 * side**3 / min(timings(lambda: matrix @ matrix, device, 5))]
    for channels, size, kernel in ((256, 96, 3), (512, 48, 3), (1024, 48, 1)):
        net = nn.Sequential(nn.Conv2d(channels, channels, kernel, padding=kernel // 2))
        net.to(device, dtype, memory_format=LAST)
        if device.type == "cpu":
            pack_convolutions(net, dtype)
        x = torch.randn(batch, channels, size, size).to(device, dtype, memory_format=LAST)
        seconds = min(timings(lambda net=net, x=x: net(x), device, 15))
        rates.append(2 * batch * (channels * kernel * size) ** 2 / seconds)
    return max(rates)


def measure(name: str, device: torch.device, dtype: torch.dtype, trials: int, compiled: bool) -> dict:
    side = 384 if name in PUBLISHED else 512
    model = create_model(name, CLASSES, pretrained=False).to(device)
    with torch.no_grad():
        for parameter in model.parameters():
            if not parameter.any():  # links and scorers start at zero, and would pass no gradient on
                parameter.normal_(std=1e-3)
    image = torch.randn(1, 3, side, side, device=device)
    labels = torch.randint(CLASSES, (1, side, side), device=device)

    def fastest(work: Callable[[], object], trials: int = trials) -> float:
        return min(timings(work, device, trials))

    with torch.no_grad():
        with FlopCounterMode(display=False) as counter:
            model(image)
        row = {"side": side, "flop": counter.get_total_flops()}
        fast, image = tuned(model, device, dtype), image.contiguous(memory_format=LAST)
        with hardware.autocast(device, dtype):
            # A test pass is short, so it can afford more trials.
            row["test"] = fastest(lambda: fast(image), 3 * trials)
            if compiled:
                torch.compiler.reset()
                fast = torch.compile(fast)
                row["test, compiled"] = fastest(lambda: fast(image), 3 * trials)
        fast = None

    use_cuda_kernels(model)
    model.to(memory_format=LAST).train()
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimiser = torch.optim.SGD(trained, lr=1e-5, momentum=0.9, weight_decay=5e-4, fused=True)

    def loss() -> torch.Tensor:
        with hardware.autocast(device, dtype):
            return sum(F.cross_entropy(each, labels) for each in model.both(image) if each is not None)

    def step(loss: Callable[[], torch.Tensor]) -> None:
        loss().backward()
        optimiser.step()
        optimiser.zero_grad()

    row["train"] = fastest(lambda: step(loss))
    if compiled:
        compiled_loss = torch.compile(loss)
        row["train, compiled"] = fastest(lambda: step(compiled_loss))
    return row


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--models", nargs="+", choices=list(MODELS))
    parser.add_argument("--trials", type=int, help="20 on a GPU, as in the paper, and 3 on a CPU")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--compile", action="store_true")
    given = parser.parse_args()
    hardware.limit_threads()
    hardware.keep_freed_memory(huge=True)  # as training does
    device = hardware.choose_device(given.device)
    dtype, gpu = hardware.choose_precision(device), device.type == "cuda"
    names = given.models or list(PUBLISHED)
    torch.backends.cudnn.benchmark = True  # as training has it
    rows, peak = {}, 0.0
    for name in names:
        peak = max(peak, peak_rate(device, dtype))  # each time, since a shared machine's speed drifts
        rows[name] = measure(name, device, dtype, given.trials or (20 if gpu else 3), given.compile)

    where = torch.cuda.get_device_name(device) if gpu else f"{device}, {torch.get_num_threads()} threads"
    print(f"{where}, {dtype}, torch {torch.__version__}. Measured peak: {peak / 1e9:,.0f} GFLOP/s.\n")
    times = [key for key in ("train", "train, compiled", "test", "test, compiled") if key in rows[name]]
    titles = [
        "Model",
        "Size",
        "GFLOP",
        *(f"{key}, ms" for key in times),
        "Share of peak",
        "Paper: train, test",
    ]
    print("|", " | ".join(titles), "|\n|---" + "|--:" * (len(titles) - 1) + "|")
    for name, row in rows.items():
        share = row["flop"] / min(row["test"], row.get("test, compiled", row["test"])) / peak
        cells = [
            name,
            str(row["side"]),
            f"{row['flop'] / 1e9:.0f}",
            *(f"{1000 * row[key]:.1f}" for key in times),
        ]
        print("|", " | ".join([*cells, f"{share:.0%}", ", ".join(map(str, PUBLISHED.get(name, "-")))]), "|")


if __name__ == "__main__":
    main()
