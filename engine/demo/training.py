"""The optimizer and the resumable loop that both networks are trained with."""

import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from random import Random
from statistics import fmean

import torch
from torch import Tensor

Weights = dict[str, Tensor]

WARMUP_STEPS = 60
SAVE_EVERY = 100
MOMENTUM = 0.9
WEIGHT_DECAY = 0.02


def orthogonalize(matrices: Tensor) -> Tensor:
    """Pushes the singular values of each matrix towards 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


@torch.no_grad()
def muon_step(weights: Weights, momenta: Weights, rate: float) -> None:
    """Muon. torch.optim's version works in BF16, which most CPUs only emulate."""
    by_shape = defaultdict(list)
    for name, momentum in momenta.items():
        weight = weights[name]
        if weight.grad is not None:
            momentum.lerp_(weight.grad, 1 - MOMENTUM)
            by_shape[weight.shape].append((weight, weight.grad.lerp(momentum, MOMENTUM).flatten(1)))
    for group in by_shape.values():
        updates = orthogonalize(torch.stack([update for _, update in group]))
        gain = 0.2 * max(updates.shape[1:]) ** 0.5  # the size of an Adam update, so that one rate serves both
        for (weight, _), update in zip(group, updates, strict=True):
            weight.mul_(1 - rate * WEIGHT_DECAY).sub_(update.reshape(weight.shape), alpha=rate * gain)


def save(state: object, path: Path) -> None:
    """An interrupted run leaves the earlier file, or none."""
    torch.save(state, path.with_suffix(".part"))
    path.with_suffix(".part").replace(path)


def train(
    weights: Weights, hidden: list[str], loss_at: Callable[[int, Random], Tensor], steps: int, rate: float, path: Path
) -> None:
    """Trains in place, with Muon for the `hidden` matrices and Adam for the rest, resuming from `path`."""
    momenta = {name: torch.zeros_like(weights[name]) for name in hidden}
    adam = torch.optim.Adam([w for name, w in weights.items() if name not in momenta], betas=(0.9, 0.98), fused=True)
    done = 0
    if path.exists():
        state = torch.load(path)
        done, momenta = state["step"], state["momenta"]
        adam.load_state_dict(state["adam"])
        for name, weight in weights.items():
            weight.data.copy_(state["weights"][name])

    losses, started = [], time.monotonic()
    for step in range(done, steps):
        torch.manual_seed(step)  # seeding each step lets a resumed run draw the same batches
        loss = loss_at(step, Random(step))
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        current = rate * min((step + 1) / WARMUP_STEPS, 1.0, (steps - step) / (0.7 * steps))
        adam.param_groups[0]["lr"] = current
        adam.step()
        muon_step(weights, momenta, current)
        for weight in weights.values():
            weight.grad = None

        losses.append(loss.item())
        if (step + 1) % SAVE_EVERY == 0 or step + 1 == steps:
            save({"step": step + 1, "weights": weights, "momenta": momenta, "adam": adam.state_dict()}, path)
            elapsed = time.monotonic() - started
            print(f"{path.stem} {step + 1}/{steps}: loss {fmean(losses):.4f}, {elapsed:.0f} s", flush=True)
            losses.clear()


def load_weights(path: Path) -> Weights:
    return {name: weight.detach() for name, weight in torch.load(path)["weights"].items()}
