"""Draws the training clips: one upright shape that moves in a straight line over black."""

import itertools
import math
from dataclasses import dataclass
from random import Random

import cv2
import numpy as np
import torch
from torch import Tensor

# Corners of the RGB cube, on black: the decoder's final clamp then flattens every area for free.
COLOURS = {
    "red": (1, 0, 0),
    "green": (0, 1, 0),
    "blue": (0, 0, 1),
    "yellow": (1, 1, 0),
    "cyan": (0, 1, 1),
    "magenta": (1, 0, 1),
    "white": (1, 1, 1),
}
SHAPES = ("circle", "square", "triangle")
DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}

RADIUS = 20.0  # pixels: half the width of the circle and the triangle
SQUARE_RATIO = 0.9  # a square as wide as the circle would look larger
MARGIN = 24.0  # least distance from the centre of a shape to the border
SPEED = 20.0  # pixels per second
GRID = 32  # pixels between the places where a shape may start: the size of a token


@dataclass(frozen=True)
class Format:
    width: int = 128
    height: int = 128
    frames: int = 33
    fps: int = 16


@dataclass(frozen=True)
class Scene:
    colour: str
    shape: str
    direction: str | None  # None: no word describes the motion
    start: tuple[float, float]  # x, y
    step: tuple[float, float]  # pixels per frame
    radius: float = RADIUS


def grid_scenes(form: Format, colour: str, shape: str, direction: str) -> list[Scene]:
    """Every scene that a prompt alone may give. The shape slows down where it would otherwise leave the frame.

    Starts that are whole tokens apart make the same tokens. So few patterns can be learned cleanly on a CPU.
    """
    starts, step = [], []
    for sign, size in zip(DIRECTIONS[direction], (form.width, form.height), strict=True):
        room = {start: (start if sign < 0 else size - start) - MARGIN for start in range(GRID, size - GRID + 1, GRID)}
        travel = abs(sign) * min(SPEED / form.fps * (form.frames - 1), max(room.values()))
        starts.append([float(start) for start in room if room[start] >= travel])
        step.append(sign * travel / (form.frames - 1))
    return [Scene(colour, shape, direction, (x, y), (step[0], step[1])) for x, y in itertools.product(*starts)]


def plain_scene(rng: Random, form: Format, colour: str, shape: str, direction: str) -> Scene:
    """The same motion from any start, as a given first frame may have."""
    start, step = [], []
    for sign, size in zip(DIRECTIONS[direction], (form.width, form.height), strict=True):
        move = sign * min(SPEED / form.fps, (size - 2 * MARGIN) / form.frames)
        travel = move * (form.frames - 1)
        start.append(rng.uniform(MARGIN - min(travel, 0), size - MARGIN - max(travel, 0)))
        step.append(move)
    return Scene(colour, shape, direction, (start[0], start[1]), (step[0], step[1]))


def free_scene(rng: Random, form: Format) -> Scene:
    """Any size, heading and speed, as a control video may have."""
    angle, speed = rng.uniform(0, 2 * math.pi), rng.uniform(0, 2.5)
    dx, dy = speed * math.cos(angle), speed * math.sin(angle)
    x, y = rng.uniform(0.25, 0.75) * form.width, rng.uniform(0.25, 0.75) * form.height
    half = (form.frames - 1) / 2
    colour, shape = rng.choice(list(COLOURS)), rng.choice(SHAPES)
    return Scene(colour, shape, None, (x - dx * half, y - dy * half), (dx, dy), RADIUS * rng.uniform(0.6, 1.5))


def coverage(scene: Scene, form: Format) -> Tensor:
    """The antialiased mask, [frames, height, width], from the distance to the outline."""
    time = torch.arange(form.frames).view(-1, 1, 1)
    x = torch.arange(form.width).view(1, 1, -1) + 0.5 - (scene.start[0] + scene.step[0] * time)
    y = torch.arange(form.height).view(1, -1, 1) + 0.5 - (scene.start[1] + scene.step[1] * time)
    if scene.shape == "circle":
        distance = (x * x + y * y).sqrt() - scene.radius
    elif scene.shape == "square":
        distance = torch.maximum(x.abs(), y.abs()) - SQUARE_RATIO * scene.radius
    else:
        distance = torch.maximum(y - scene.radius, (2 * x.abs() - y - scene.radius) / math.sqrt(5))
    return (0.5 - distance).clamp(0, 1)


def paint(mask: Tensor, colour: str) -> Tensor:
    """Frames in [-1, 1], [frames, 3, height, width]."""
    return mask[:, None] * (2.0 * torch.tensor(COLOURS[colour]).view(3, 1, 1)) - 1


def edges(mask: Tensor, thickness: int = 1) -> Tensor:
    """The mask of the Canny edges of a mask."""
    pen = np.ones((thickness, thickness), np.uint8)
    lines = [cv2.dilate(cv2.Canny(frame, 100, 200), pen) for frame in (mask * 255).byte().numpy()]
    return torch.from_numpy(np.stack(lines)) / 255
