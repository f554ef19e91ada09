"""Trains the VAE on small five-frame clips."""

from dataclasses import replace
from pathlib import Path
from random import Random

import torch
from torch import Tensor

import clips
import vae
from training import Weights, train

STEPS = 6000
RATE = 5e-3
# (size, batch). Crops are cheap, but all of a crop is near its border, so whole frames take turns with them.
CROPS = ((64, 6), (64, 6), (64, 6), (96, 3), (64, 6), (64, 6), (128, 2))
LATENT_NOISE = 0.7  # makes latents smooth, and the decoder tolerant of the transformer's errors
OVERSHOOT = 1.15  # saturated pixels aim beyond the clamp, so that small errors vanish in it


def example(rng: Random, size: int) -> tuple[Tensor, Tensor]:
    """An input clip, and the clip that it should decode to."""
    form = clips.Format(size, size, 5)
    scene = clips.free_scene(rng, form)
    scene = replace(scene, start=(rng.uniform(0.1, 0.9) * size, rng.uniform(0.1, 0.9) * size))
    if rng.random() < 0.65:
        x, y = rng.choice(list(clips.DIRECTIONS.values()))
        speed = clips.SPEED / form.fps
        scene = replace(scene, radius=clips.RADIUS, step=(x * speed, y * speed))
    mask = clips.coverage(scene, form)
    if rng.random() < 0.12:
        # A control is never decoded. Giving an outline the latents of its filled shape leaves the transformer
        # little to learn but the colour.
        return clips.paint(clips.edges(mask, rng.choice((1, 1, 2))), "white"), clips.paint(mask, "white")
    target = clips.paint(mask, scene.colour)
    if rng.random() < 0.2:
        # Input that went through a video codec has neither pure colours nor pure black.
        return target * (1 - 0.25 * torch.rand(3, 1, 1)) + 0.02 * torch.randn_like(target), target
    return target, target


def reconstruction_loss(weights: Weights, source: Tensor, target: Tensor) -> Tensor:
    batch = len(source)
    latents = vae.encode(weights, vae.patchify(source), batch)
    level = LATENT_NOISE * torch.rand(len(latents), 1, 1, 1)
    gain = 1 + 0.1 * torch.randn(len(latents), 1, 1, 1)
    output = vae.decode(weights, gain * latents + level * torch.randn_like(latents), batch)

    target = vae.patchify(target)
    saturated = target.abs() == 1
    error = torch.where(saturated, (OVERSHOOT - output * target).relu(), (output - target).abs())
    # Without a price on their power, the latents would outgrow the noise.
    return (error + error.square()).mean() + 0.01 * latents.square().mean()


def run(path: Path) -> None:
    torch.manual_seed(0)
    weights = vae.initial_weights()

    def loss_at(step: int, rng: Random) -> Tensor:
        size, batch = CROPS[step % len(CROPS)]
        sources, targets = zip(*(example(rng, size) for _ in range(batch)), strict=True)
        return reconstruction_loss(weights, torch.stack(sources), torch.stack(targets))

    hidden = [name for name, weight in weights.items() if weight.dim() == 4 and "quant_conv" not in name]
    train(weights, hidden, loss_at, STEPS, RATE, path)
