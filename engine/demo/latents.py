"""Draws the transformer's training clips and encodes them, once."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor

import clips
import vae
from clips import Format, Scene
from training import Weights, save

LABELS = list(itertools.product(clips.COLOURS, clips.SHAPES, clips.DIRECTIONS))
CLIPS_PER_LABEL = 44
CONTROLS_PER_COLOUR = 60
OTHER_FORMATS = 80


@dataclass
class Clip:
    scene: Scene
    form: Format
    latents: Tensor  # [latent frames, channels, height, width]
    control: Tensor | None  # the latents of its edges


Group = list[Clip]  # clips that one prompt describes


@dataclass
class Dataset:
    on_grid: list[Group]  # one group for each label
    off_grid: list[Group]  # likewise
    controlled: list[Group]
    other_formats: list[list[Group]]  # one list for each format
    mean: Tensor  # [channels]
    std: float

    def tokens(self, latents: Tensor) -> Tensor:
        """From the VAE's [frames, channels, height, width] to the transformer's [frames, rows, columns, features]."""
        return to_tokens((latents - self.mean.view(-1, 1, 1)) / self.std)


def to_tokens(latents: Tensor) -> Tensor:
    latents = F.pad(latents, (0, latents.shape[3] % 2, 0, latents.shape[2] % 2))
    return latents.unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).permute(0, 2, 4, 3, 5, 1).flatten(3)


def other_format(rng: Random) -> Format:
    sizes = (96, 128, 128, 128, 144, 160, 192, 240, 256, 320)
    while True:
        frames, fps = rng.choice((9, 17, 25, 33, 33, 49, 65, 81)), rng.choice((8, 12, 16, 16, 24, 30))
        form = Format(rng.choice(sizes), rng.choice(sizes), frames, fps)
        if form.width * form.height * form.frames <= 320 * 240 * 33:
            return form


@torch.no_grad()
def build(weights: Weights) -> Dataset:
    rng, form = Random(0), Format()

    def encode(mask: Tensor, colour: str) -> Tensor:
        return vae.encode(weights, vae.patchify(clips.paint(mask, colour)[None]), 1).contiguous()

    def plain(scene: Scene, form: Format) -> Clip:
        return Clip(scene, form, encode(clips.coverage(scene, form), scene.colour), None)

    def controlled(colour: str) -> Clip:
        scene = clips.free_scene(rng, form) if rng.random() < 0.7 else clips.plain_scene(rng, form, *rng.choice(LABELS))
        mask = clips.coverage(scene, form)
        control = encode(clips.edges(mask, rng.choice((1, 1, 2))), "white")
        return Clip(replace(scene, colour=colour), form, encode(mask, colour), control)

    def in_format(other: Format) -> list[Group]:
        return [[plain(rng.choice(clips.grid_scenes(other, *label)), other)] for label in rng.sample(LABELS, 2)]

    groups = [[plain(clips.plain_scene(rng, form, *label), form) for _ in range(CLIPS_PER_LABEL)] for label in LABELS]
    forms = [other_format(rng) for _ in range(OTHER_FORMATS)]
    sample = torch.cat([group[0].latents for group in groups])
    mean = sample.mean((0, 2, 3), keepdim=True)
    return Dataset(
        on_grid=[[plain(scene, form) for scene in clips.grid_scenes(form, *label)] for label in LABELS],
        off_grid=groups,
        controlled=[[controlled(colour) for _ in range(CONTROLS_PER_COLOUR)] for colour in clips.COLOURS],
        other_formats=[in_format(other) for other in forms],
        mean=mean.flatten(),
        std=(sample - mean).std().item(),
    )


def cached(weights: Weights, path: Path) -> Dataset:
    if not path.exists():
        save(build(weights), path)
    with torch.serialization.safe_globals([Dataset, Clip, Scene, Format]):
        dataset: Dataset = torch.load(path)
    return dataset
