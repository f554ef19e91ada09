"""Trains the transformer by flow matching."""

from pathlib import Path
from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor

import transformer
from batches import HINTS, Batches, Mix
from latents import Dataset
from training import train

STEPS = 5600
RATE = 4e-3
# Each mix, by the step at which it begins.
PHASES = {
    # Three latent frames of each clip, and so three times as many clips.
    0: Mix(3, "anywhere", kinds=(74, 12, 0, 2), paddings=(55, 30, 10, 0), clean_frames=(80, 13, 7)),
    1000: Mix(None, "grid", kinds=(72, 13, 12, 3), paddings=(50, 32, 13, 5), clean_frames=(62, 25, 13)),
    # Two starts on one path overlap, and frames then disagree on which to take. Only the choice of path remains.
    3700: Mix(None, "rear of grid", kinds=(72, 15, 10, 3), paddings=(50, 32, 13, 5), clean_frames=(58, 29, 13)),
}
# Left to choose a colour, shape or direction, frames choose differently. A short last run fixes the choice.
FINISH_STEPS = 360
FINISH_RATE = 8e-4
FINISH_MIX = Mix(None, "rear of grid", (80, 10, 5, 5), (50, 30, 14, 6), clean_frames=(76, 17, 7), fallback=True)
HINT_LAYER = 2
HINT_WEIGHT = 0.1


def run(dataset: Dataset, path: Path, finished_path: Path) -> None:
    torch.manual_seed(0)
    weights = transformer.initial_weights()
    # Asking a middle layer where the shape is teaches the layout much sooner than the velocity does. Not exported.
    weights["hints"] = torch.zeros(HINTS, transformer.WIDTH, requires_grad=True)
    batches = Batches(dataset)

    def loss(rng: Random, mix: Mix) -> Tensor:
        batch = batches.draw(rng, mix)
        velocity, states = transformer.forward(weights, batch.inputs)
        hints = F.linear(F.rms_norm(states[HINT_LAYER], [transformer.WIDTH]), weights["hints"])
        noisy = batch.inputs.noisy
        return F.mse_loss(velocity[noisy], batch.velocity[noisy]) + HINT_WEIGHT * F.mse_loss(hints, batch.hints)

    def loss_at(step: int, rng: Random) -> Tensor:
        return loss(rng, PHASES[max(start for start in PHASES if start <= step)])

    video = [f"layers.{layer}.{name}.weight" for layer in range(transformer.LAYERS) for name in transformer.VIDEO_TOWER]
    hidden = [name for name in video if weights[name].dim() == 2]
    train(weights, hidden, loss_at, STEPS, RATE, path)
    train(weights, hidden, lambda _, rng: loss(rng, FINISH_MIX), FINISH_STEPS, FINISH_RATE, finished_path)
