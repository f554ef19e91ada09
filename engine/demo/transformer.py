"""A Cosmos3 transformer, and a batched forward pass over its weights: diffusers' own takes one clip at a time."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from diffusers import Cosmos3OmniTransformer
from diffusers.models.embeddings import get_timestep_embedding
from torch import Tensor

import vae
from clips import Format
from tokenizer import MEANINGS
from training import Weights

WIDTH = 128
HEADS = 4
HEAD_DIM = 32
LAYERS = 5
FEATURES = 4 * vae.CHANNELS
BASE_FPS = Format().fps
ROPE_THETA = 400.0  # a clip spans a few positions on each axis, over which slower rotations would not turn at all
EPS = 1e-6

# The weights of one tower of a layer, in the order that `project` and `mix` take them.
TEXT_TOWER = (
    *("input_layernorm", "self_attn.to_q", "self_attn.to_k", "self_attn.to_v"),
    *("self_attn.norm_q", "self_attn.norm_k"),
    *("self_attn.to_out", "post_attention_layernorm", "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"),
)
VIDEO_TOWER = (
    *("input_layernorm_moe_gen", "self_attn.add_q_proj", "self_attn.add_k_proj", "self_attn.add_v_proj"),
    *("self_attn.norm_added_q", "self_attn.norm_added_k"),
    *("self_attn.to_add_out", "post_attention_layernorm_moe_gen"),
    *("mlp_moe_gen.gate_proj", "mlp_moe_gen.up_proj", "mlp_moe_gen.down_proj"),
)


@dataclass
class Inputs:
    text: Tensor  # [prompts, length] of meanings, padded with -1. Each prompt serves batch / prompts clips in a row.
    tokens: Tensor  # [batch, count, FEATURES]
    positions: Tensor  # [batch, count, 3]: time since the first frame, row, column
    noisy: Tensor  # [batch, count], false on clean tokens
    sigma: Tensor  # [batch]


def build(vocab_size: int) -> Cosmos3OmniTransformer:
    return Cosmos3OmniTransformer(
        hidden_size=WIDTH,
        intermediate_size=2 * WIDTH,
        num_hidden_layers=LAYERS,
        num_attention_heads=HEADS,
        num_key_value_heads=HEADS,
        head_dim=HEAD_DIM,
        latent_channel=vae.CHANNELS,
        patch_latent_dim=FEATURES,
        base_fps=BASE_FPS,
        rms_norm_eps=EPS,
        rope_theta=ROPE_THETA,
        rope_scaling={"mrope_interleaved": True, "mrope_section": [6, 5, 5], "rope_type": "default"},
        unified_3d_mrope_temporal_modality_margin=0,
        vocab_size=vocab_size,
    )


def initial_weights() -> Weights:
    weights: Weights = dict(build(len(MEANINGS)).named_parameters())
    for name, weight in weights.items():
        if "norm_added" in name:
            weight.data.view(2, -1)[:, :3] = 2.0  # the fastest rotations are the only ones that tell neighbours apart
    weights["proj_in.weight"].data.normal_(std=0.7 * FEATURES**-0.5)
    weights["proj_in.bias"].data.normal_(std=0.5)  # attention by position needs a part that all tokens share
    weights["proj_out.weight"].data.zero_()
    # The sinusoids hardly move between sigma 0 and 1, so start from large steps along the few that do.
    first = weights["time_embedder.linear_1.weight"].data
    first[:, 128:144].normal_(std=2.0)
    crossings = get_timestep_embedding(torch.rand(WIDTH).sqrt(), 256, flip_sin_to_cos=True, downscale_freq_shift=0)
    weights["time_embedder.linear_1.bias"].data.copy_(-(first * crossings).sum(1))
    return weights


def full_model(weights: Weights, meanings: Tensor) -> Cosmos3OmniTransformer:
    model = build(len(meanings))
    state = {name: weights[name] for name in model.state_dict()}
    state["embed_tokens.weight"] = weights["embed_tokens.weight"][meanings]
    state["lm_head.weight"] = torch.zeros(len(meanings), WIDTH)  # generation never uses it
    model.load_state_dict(state)
    return model


def grid(times: Tensor, rows: int, columns: int) -> Tensor:
    """The positions of the tokens of frames at those times."""
    return torch.cartesian_prod(times.float(), torch.arange(float(rows)), torch.arange(float(columns)))


def rotation(positions: Tensor) -> tuple[Tensor, Tensor]:
    pair = torch.arange(HEAD_DIM // 2)
    angles = (positions[..., pair % 3] * ROPE_THETA ** (-pair / len(pair))).view(-1, 1, len(pair))
    return angles.cos(), angles.sin()


def norm(x: Tensor, weight: Tensor) -> Tensor:
    return x * (x.square().mean(-1, keepdim=True) + EPS).rsqrt() * weight


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    return torch.cat((a * cos - b * sin, b * cos + a * sin), -1)


@torch.compile(dynamic=True)
def project(x: Tensor, cos: Tensor, sin: Tensor, w: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    x = norm(x, w[0])
    q, k, v = (F.linear(x, weight).view(-1, HEADS, HEAD_DIM) for weight in w[1:4])
    return rotate(norm(q, w[4]), cos, sin), rotate(norm(k, w[5]), cos, sin), v


@torch.compile(dynamic=True)
def mix(x: Tensor, attended: Tensor, w: list[Tensor]) -> Tensor:
    x = x + F.linear(attended, w[0])
    y = norm(x, w[1])
    return x + F.linear(F.silu(F.linear(y, w[2])) * F.linear(y, w[3]), w[4])


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    """Causal if there is no mask."""
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None).transpose(1, 2).reshape(-1, WIDTH)


def forward(w: Weights, inputs: Inputs) -> tuple[Tensor, list[Tensor]]:
    """The velocity of each token, and the video tower's state after each layer."""
    (prompts, length), (batch, count) = inputs.text.shape, inputs.noisy.shape
    present = (inputs.text >= 0).repeat_interleave(batch // prompts, 0)
    mask = F.pad(present, (0, count), value=True)[:, None, None]
    text_rotation = rotation(torch.arange(length).view(1, -1, 1).expand(prompts, -1, 3))
    video_rotation = rotation(inputs.positions + F.pad(present.sum(1).view(-1, 1, 1), (0, 2)))

    def linear(name: str, x: Tensor) -> Tensor:
        return F.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])

    time = get_timestep_embedding(inputs.sigma, 256, flip_sin_to_cos=True, downscale_freq_shift=0)
    time = linear("time_embedder.linear_2", F.silu(linear("time_embedder.linear_1", time)))
    video = (linear("proj_in", inputs.tokens) + inputs.noisy[..., None] * time[:, None]).view(-1, WIDTH)
    text = F.embedding(inputs.text.clamp(min=0).flatten(), w["embed_tokens.weight"])

    states = []
    for layer in range(LAYERS):
        text_w, video_w = ([w[f"layers.{layer}.{n}.weight"] for n in tower] for tower in (TEXT_TOWER, VIDEO_TOWER))
        q, text_k, text_v = (x.unflatten(0, (prompts, -1)) for x in project(text, *text_rotation, text_w[:6]))
        if layer < LAYERS - 1:
            text = mix(text, attend(q, text_k, text_v, None), text_w[6:])
        q, k, v = (x.unflatten(0, (batch, -1)) for x in project(video, *video_rotation, video_w[:6]))
        k = torch.cat((text_k.repeat_interleave(batch // prompts, 0), k), 1)
        v = torch.cat((text_v.repeat_interleave(batch // prompts, 0), v), 1)
        video = mix(video, attend(q, k, v, mask), video_w[6:])
        states.append(video.view(batch, count, WIDTH))
    return linear("proj_out", norm(states[-1], w["norm_moe_gen.weight"])), states
