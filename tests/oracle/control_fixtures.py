"""Writes tests/fixtures/control: pictures, and the edges and blurs that Cosmos Transfer's recipes give for them.

NAME.ppm is a picture. NAME.edge.pgm and NAME.blur.ppm hold its five results, from very-low at the top to very-high.
"""

from pathlib import Path

import cv2
import numpy as np
import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.functional import resize

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "control"

PRESETS = ["very-low", "low", "medium", "high", "very-high"]
THRESHOLDS = [(20, 50), (50, 100), (100, 200), (200, 300), (300, 400)]
DIVISORS = [(1, 4), (4, 4), (2, 10), (1, 16), (4, 16)]


def edge(picture, preset):
    return cv2.Canny(picture, *THRESHOLDS[preset])


def smaller(size, divisor):
    """Cosmos fails on a side that is shorter than the divisor. We keep one pixel of it."""
    return [max(side // divisor, 1) for side in size]


def bilateral(picture, preset):
    """The part of the blur that OpenCV does."""
    size = picture.shape[1::-1]
    small = cv2.resize(picture, smaller(size, DIVISORS[preset][0]), interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.bilateralFilter(small, 30, 150, 100), size, interpolation=cv2.INTER_LINEAR)


def blur(picture, preset):
    frames = torch.from_numpy(bilateral(picture, preset)).permute(2, 0, 1)[:, None]
    for size in smaller(picture.shape[:2], DIVISORS[preset][1]), picture.shape[:2]:
        frames = resize(frames, size, InterpolationMode.BICUBIC, antialias=True)
    return frames[:, 0].permute(1, 2, 0).numpy()


def scene(random, width, height):
    """Shapes over clouds, with grain. Their outlines fade in and out, so weak edges lead far from strong ones."""
    picture = np.full((height, width, 3), 128.0)
    for cell in 64, 16, 4:
        cloud = random.normal(0, 4 * cell**0.5, (height // cell + 2, width // cell + 2, 3))
        picture += cv2.resize(cloud, (width, height), interpolation=cv2.INTER_CUBIC)
    for _ in range(4 + width * height // 8000):
        centre, axes = random.integers(0, (width, height)).tolist(), random.integers(3, 70, 2).tolist()
        cv2.ellipse(picture, centre, axes, random.uniform(0, 180), 0, 360, random.uniform(-30, 285, 3).tolist(), -1)
    return np.clip(picture + random.normal(0, 2, picture.shape), 0, 255).astype(np.uint8)


def noise(random, width, height):
    return random.integers(0, 256, (height, width, 3), np.uint8)


def ties(random, width, height):
    """With three levels, neighbours and channels often have equal gradients, and these meet the thresholds."""
    return random.integers(0, 3, (height, width, 3), np.uint8) * np.uint8(50)


def extremes(random, width, height):
    """The largest gradients and colour differences that there are."""
    blocks = random.integers(0, 2, (height, width, 1), np.uint8).repeat(3, 0).repeat(2, 1)[:height, :width]
    return np.ascontiguousarray((blocks * np.uint8(255)).repeat(3, 2))


def snake(_, width, height):
    """A faint line that winds up and down the whole picture, and is bright only at one end."""
    picture = np.zeros((height, width, 3), np.uint8)
    points = [(x, (4, height - 5)[(x // 10 + end) % 2]) for x in range(4, width - 4, 10) for end in (0, 1)]
    cv2.polylines(picture, [np.array(points)], False, (0, 40, 0), 3)
    picture[:8, :8] *= 4
    return picture


CASES = [
    *((noise, width, height) for width, height in [(1, 1), (2, 1), (1, 2), (2, 2), (3, 3), (1, 50), (67, 1), (5, 7)]),
    *((noise, width, height) for width, height in [(16, 16), (17, 49), (18, 3), (31, 9), (32, 48), (33, 17)]),
    (ties, 65, 51),
    (extremes, 47, 35),
    (snake, 49, 101),
    (scene, 80, 64),
    (scene, 163, 99),
]


def write(name, picture):
    magic = "P6" if picture.ndim == 3 else "P5"
    (FIXTURES / name).write_bytes(f"{magic} {picture.shape[1]} {picture.shape[0]} 255\n".encode() + picture.tobytes())


def main():
    FIXTURES.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    for draw, width, height in CASES:
        name, picture = f"{draw.__name__}-{width}x{height}", draw(random, width, height)
        write(f"{name}.ppm", picture)
        write(f"{name}.edge.pgm", np.concatenate([edge(picture, preset) for preset in range(len(PRESETS))]))
        write(f"{name}.blur.ppm", np.concatenate([blur(picture, preset) for preset in range(len(PRESETS))]))


if __name__ == "__main__":
    main()
