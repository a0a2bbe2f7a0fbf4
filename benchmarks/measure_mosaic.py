"""What `--objects` and `--polygons` add to `msnet predict` on a huge GeoTIFF (docs/measure.md).

    python benchmarks/measure_mosaic.py RUN MOSAIC.tif

`benchmarks/mosaic.py` leaves such a mosaic. Needs the geo extra; Linux or macOS.
"""

import tempfile
from pathlib import Path

import cyclopts
from mosaic import measure


def main(run: Path, mosaic: Path, /, *, options: tuple[str, ...] = ("", "--objects --polygons")) -> None:
    """Each of `options` is one run of the command."""
    print("| Options | Seconds | Peak memory | Objects |\n|---|--:|--:|--:|")
    for added in options:
        with tempfile.TemporaryDirectory() as out:
            table = Path(out, "objects.csv")
            flags = added.replace("--objects", f"--objects={table}").split()
            seconds, peak = measure("predict", run, mosaic, "--out", out, "--scaling", "tile", *flags)
            count = f"{len(table.read_bytes().splitlines()) - 1:,}" if table.exists() else ""
        print(f"| {added or 'none'} | {seconds:.1f} | {peak / 2**30:.2f} GiB | {count} |", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
