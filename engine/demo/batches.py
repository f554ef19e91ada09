"""Draws the transformer's batches: prompts, noisy tokens and what to predict for them."""

from dataclasses import dataclass, replace
from random import Random
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import pipeline
import prompts
import tokenizer
import transformer
import vae
from clips import GRID, SHAPES, Format, Scene
from latents import LABELS, Clip, Dataset, Group

TOKENS = 1440  # video tokens in a batch
HINTS = 2 + len(SHAPES)
KINDS = ("plain", "control", "other format", "image")
# The most meaningless words in a prompt. Prompts are padded to the longest, so a batch has one limit.
PADDINGS = (2, 8, 30, 120)


@dataclass(frozen=True)
class Mix:
    """What a phase of training sees. The tuples are odds."""

    frames: int | None  # how many of its latent frames a clip keeps, at their own positions
    starts: Literal["anywhere", "grid", "rear of grid"]  # of the clips without clean frames
    kinds: tuple[int, int, int, int]
    paddings: tuple[int, int, int, int]
    clean_frames: tuple[int, int, int]  # none, one or two
    fallback: bool = False  # whether what a prompt leaves out is fixed, instead of random


@dataclass
class Batch:
    inputs: transformer.Inputs
    velocity: Tensor
    hints: Tensor  # for each token, the way to the centre of the shape, and which shape it is


def hints(clip: Clip, frames: Tensor, rows: int, columns: int) -> Tensor:
    cells = transformer.grid((4 * frames - 1.5).clamp(min=0), rows, columns)
    centre = torch.tensor(clip.scene.start) + cells[:, :1] * torch.tensor(clip.scene.step)
    offset = centre / GRID - (cells[:, [2, 1]] + 0.5)
    shape = F.one_hot(torch.tensor(SHAPES.index(clip.scene.shape)), len(SHAPES))
    return torch.cat((offset.clamp(-2, 2), shape.expand(len(cells), -1)), 1)


def rearmost(group: Group) -> Group:
    """The clips that start furthest back along their motion."""
    progress = [sum(p * v for p, v in zip(clip.scene.start, clip.scene.step, strict=True)) for clip in group]
    return [clip for clip, value in zip(group, progress, strict=True) if value == min(progress)]


def describe(rng: Random, scene: Scene, kind: str, clean: int, padding: int) -> str:
    colour, shape, direction = scene.colour, scene.shape, scene.direction
    # Where a prompt contradicts the given frames or the control, they win.
    if kind == "control":
        _, shape, direction = rng.choice(LABELS)
    elif clean and rng.random() < 0.2:
        colour, shape, _ = rng.choice(LABELS)
    return prompts.compose(rng, colour, shape, direction, padding)


class Batches:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        rear = [rearmost(group) for group in dataset.on_grid]
        self.by_start = {"anywhere": dataset.off_grid, "grid": dataset.on_grid, "rear of grid": rear}
        text_tokenizer = tokenizer.build()
        self.meanings = tokenizer.meanings(text_tokenizer)
        self.pipe = pipeline.assemble(transformer.build(len(self.meanings)), vae.build(), text_tokenizer)

    def draw(self, rng: Random, mix: Mix) -> Batch:
        kind = rng.choices(KINDS, mix.kinds)[0]
        groups = self.dataset.controlled if kind == "control" else self.dataset.off_grid
        if kind == "other format":
            groups = rng.choice(self.dataset.other_formats)
        length, rows, columns, _ = self.dataset.tokens(groups[0][0].latents).shape
        kept = 1 if kind == "image" else mix.frames or length
        clips = max(2, min(32, TOKENS // (kept * rows * columns * (2 if kind == "control" else 1))))
        padding = rng.choices(PADDINGS, mix.paddings)[0]

        texts, examples = [], []
        for index in rng.choices(range(len(groups)), k=clips // 2):  # two clips share each pass through the text tower
            clean = min(rng.choices((0, 1, 2), mix.clean_frames)[0], kept - 1)
            prompt_only = kind in ("plain", "image") and not clean
            group = (self.by_start[mix.starts] if prompt_only else groups)[index]
            if prompt_only and mix.fallback:
                prompt, label = prompts.partial(rng, LABELS[index], padding)
                group = self.by_start[mix.starts][LABELS.index(label)]
            else:
                prompt = describe(rng, group[0].scene, kind, clean, padding)
            texts.append(self.text(rng, prompt, group[0].form, kind))
            for clip in rng.choices(group, k=2):
                later = rng.sample(range(clean, 1 if kind == "image" else length), kept - clean)
                examples.append(self.example(clip, torch.tensor([*range(clean), *sorted(later)]), clean))
        tokens, positions, noisy, hint = (torch.stack(part) for part in zip(*examples, strict=True))

        # One level from each stratum, spread as the sampler spreads its steps.
        level = (torch.randperm(len(tokens)) + torch.rand(len(tokens))) / len(tokens)
        sigma = pipeline.SHIFT * level / (1 + (pipeline.SHIFT - 1) * level)
        velocity = (torch.randn_like(tokens) - tokens) * noisy[..., None]
        text = pad_sequence(texts, batch_first=True, padding_value=-1)
        inputs = transformer.Inputs(text, tokens + sigma.view(-1, 1, 1) * velocity, positions, noisy, sigma)
        return Batch(inputs, velocity, hint)

    def text(self, rng: Random, prompt: str, form: Format, kind: str) -> Tensor:
        # Control guidance also runs the transfer prompt without its control.
        if kind == "control" or rng.random() < 0.03:
            return self.meanings[pipeline.transfer_ids(self.pipe, prompt)]
        return self.meanings[
            pipeline.prompt_ids(self.pipe, prompt, replace(form, frames=1) if kind == "image" else form)
        ]

    def example(self, clip: Clip, frames: Tensor, clean: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        tokens = self.dataset.tokens(clip.latents[frames])
        _, rows, columns, _ = tokens.shape
        noisy = frames >= clean
        if clip.control is not None:  # clean tokens before the clip's own, at the same positions
            tokens = torch.cat((self.dataset.tokens(clip.control[frames]), tokens))
            noisy = torch.cat((torch.zeros_like(noisy), noisy))
            frames = frames.repeat(2)
        return (
            tokens.flatten(0, 2),
            transformer.grid(frames * transformer.BASE_FPS / clip.form.fps, rows, columns),
            noisy.repeat_interleave(rows * columns),
            hints(clip, frames, rows, columns),
        )
