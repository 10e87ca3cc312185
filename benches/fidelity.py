"""Measure how far a slide's patches, features and stains are from those of the plain ways to make them."""

import argparse
import contextlib
import logging
import tempfile
from pathlib import Path

import numpy as np

from benches.speed.inputs.slides import patches
from benches.speed.tasks import extraction, reading
from benches.speed.tasks.patches import our_macenko, torchstain_macenko


def main(slide: Path, scratch: Path) -> None:
    for name, plan in reading.CELLS.items():
        job = plan(scratch, slide)[0].sample()
        print(f"Patches of {name}: PSNR {reading.psnr(reading.read_ours(job), job):.1f} dB against level 0")

    (pixels,) = patches(scratch, slide)
    gaps = np.abs(torchstain_macenko(pixels).astype(np.int16) - our_macenko(pixels))
    print(f"Macenko: at most {gaps.max()} grey levels from torchstain, and {gaps.mean():.4f} on average")

    (job,) = extraction.extraction(scratch, slide)
    ours, plain = extraction.ours(job), extraction.usual_loop(job)
    cosine = np.vecdot(ours, plain) / np.linalg.norm(ours, axis=1) / np.linalg.norm(plain, axis=1)
    print(
        f"Swin-T features: cosine to the usual loop's {cosine.mean():.4f}, and {cosine.min():.4f} at the "
        "lowest"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benches.fidelity", description=__doc__)
    parser.add_argument("slide", type=Path)
    slide = parser.parse_args().slide.resolve(strict=True)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("inputs").mkdir()
        main(slide, Path("inputs").absolute())
