"""Checks that the forward passes used for training compute what diffusers computes from the exported folder."""

from pathlib import Path

import torch
from diffusers import Cosmos3OmniPipeline
from torch import Tensor

import latents
import pipeline
import tokenizer
import transformer
import vae
from clips import Format
from training import Weights

FORM = Format(width=96, height=64, frames=9, fps=24)
PROMPT = "A red circle moving left"


def assert_close(ours: Tensor, theirs: Tensor) -> None:
    error = (ours - theirs).norm() / theirs.norm()
    assert error < 1e-4, f"relative error {error}"


def as_exported(weights: Weights) -> Weights:
    return {name: weight.bfloat16().float() for name, weight in weights.items()}


def check_vae(pipe: Cosmos3OmniPipeline, weights: Weights) -> None:
    clip = torch.rand(1, FORM.frames, 3, FORM.height, FORM.width) * 2 - 1
    encoded = pipe.vae.encode(clip.transpose(1, 2)).latent_dist.mode()
    pictures = encoded[0].transpose(0, 1)
    assert_close(vae.encode(weights, vae.patchify(clip), 1), pictures)
    decoded = pipe.vae.decode(encoded).sample.transpose(1, 2)
    assert_close(vae.decode(weights, pictures, 1).clamp(-1, 1), vae.patchify(decoded))


def check_transformer(pipe: Cosmos3OmniPipeline, weights: Weights) -> None:
    """Repeats the pipeline's last pass of an image-to-video run."""
    calls = []
    pipe.transformer.register_forward_hook(lambda _, __, given, out: calls.append((given, out)), with_kwargs=True)
    size = {"width": FORM.width, "height": FORM.height, "num_frames": FORM.frames, "fps": FORM.fps}
    pipe(PROMPT, image=torch.rand(3, FORM.height, FORM.width), num_inference_steps=3, guidance_scale=1, **size)
    given, out = calls[-1]

    tokens, expected = (latents.to_tokens(x[0][0].transpose(0, 1)) for x in (given["vision_tokens"], out[0]))
    frames, rows, columns, _ = tokens.shape
    positions = transformer.grid(torch.arange(frames) * transformer.BASE_FPS / FORM.fps, rows, columns)[None]
    text = tokenizer.meanings(pipe.text_tokenizer)[pipeline.prompt_ids(pipe, PROMPT, FORM)]
    padded = torch.cat((text, torch.tensor([-1, -1])))[None]
    noisy, sigma = positions[..., 0] > 0, given["vision_timesteps"][:1] / 1000
    velocity, _ = transformer.forward(
        weights, transformer.Inputs(padded, tokens.flatten(0, 2)[None], positions, noisy, sigma)
    )
    assert_close(velocity[noisy], expected[1:].flatten(0, 2))


@torch.no_grad()
@torch.compiler.set_stance("force_eager")
def run(unquantized: Path, vae_weights: Weights, transformer_weights: Weights) -> None:
    pipe = Cosmos3OmniPipeline.from_pretrained(unquantized, dtype=torch.float32)
    check_vae(pipe, as_exported(vae_weights))
    check_transformer(pipe, as_exported(transformer_weights))
