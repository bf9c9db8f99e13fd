"""Draws a sample before and after the preset `fundus`, for the tutorial: `python fundus_picture.py FILE`."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from samples import retina

import tfshard

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        retina(folder := Path(name), np.random.default_rng(0))
        data = tfshard.convert(folder / "retina.csv", folder / "out", preset="fundus")
        before = Image.open(folder / "retina/10_left.jpg").resize((480, 320))
        after = Image.fromarray(data.preprocess(folder / "retina/10_left.jpg").astype(np.uint8))
    both = Image.new("RGB", (812, 320), "white")
    both.paste(before)
    both.paste(after.resize((320, 320)), (492, 0))
    both.save(sys.argv[1], quality=85)
