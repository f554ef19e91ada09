"""A Wan 2.2 VAE, and the part of it that is trained.

Training leaves some weights at zero: the taps that look at earlier frames, the attention, and the residual blocks at
the highest resolution. What remains is a 2-D network, several times cheaper, in which each latent frame stands for its
own pictures alone. So five-frame clips teach it every length.
"""

import torch
import torch.nn.functional as F
from diffusers import AutoencoderKLWan
from torch import Tensor

from training import Weights

CHANNELS = 8
UNUSED = (".attentions.", "encoder.down_blocks.0.resnets.", "decoder.up_blocks.3.")


def build() -> AutoencoderKLWan:
    return AutoencoderKLWan(
        base_dim=16,
        decoder_base_dim=16,
        z_dim=CHANNELS,
        dim_mult=[1, 1, 2, 2],
        num_res_blocks=1,
        is_residual=True,
        patch_size=2,
        in_channels=12,
        out_channels=12,
        scale_factor_spatial=16,
        latents_mean=[0.0] * CHANNELS,
        latents_std=[1.0] * CHANNELS,
    )


def trained_part(name: str, tensor: Tensor) -> Tensor:
    """The view of a tensor of the full model that training sets."""
    if name.endswith("gamma"):
        return tensor.view(-1)
    if tensor.dim() < 5:
        return tensor
    return tensor[:, :, 1:, :, 0] if "downsampler.time_conv" in name else tensor[:, :, -1]


def initial_weights() -> Weights:
    weights = {}
    for name, tensor in build().state_dict().items():
        if not any(part in name for part in UNUSED):
            weight = trained_part(name, tensor).clone(memory_format=torch.contiguous_format)
            if name.endswith("bias"):
                weight.zero_()
            elif weight.dim() == 4:
                weight.normal_(std=(0.3 if "conv2" in name else 1.0) * weight[0].numel() ** -0.5)
            weights[name] = weight.requires_grad_()
    return weights


def full_model(weights: Weights, mean: Tensor, std: float) -> AutoencoderKLWan:
    model = build()
    model.register_to_config(latents_mean=mean.tolist(), latents_std=[std] * CHANNELS)
    for name, tensor in model.state_dict().items():
        tensor.zero_()
        if name in weights:
            trained_part(name, tensor).copy_(weights[name])
    return model


# Below, pictures are [batch * frames, channels, height, width], stored with the channels last.


def conv(w: Weights, name: str, x: Tensor) -> Tensor:
    weight = w[f"{name}.weight"]
    return F.conv2d(x, weight, w[f"{name}.bias"], padding=weight.shape[-1] // 2)


def activate(w: Weights, name: str, x: Tensor) -> Tensor:
    scale = (x.square().mean(1, keepdim=True) + 1e-12).rsqrt()
    return F.silu(x * scale * w[f"{name}.gamma"].view(-1, 1, 1))


def residual(w: Weights, name: str, x: Tensor) -> Tensor:
    y = conv(w, f"{name}.conv1", activate(w, f"{name}.norm1", x))
    y = conv(w, f"{name}.conv2", activate(w, f"{name}.norm2", y))
    return y + (conv(w, f"{name}.conv_shortcut", x) if f"{name}.conv_shortcut.bias" in w else x)


def by_clip(x: Tensor, batch: int) -> Tensor:
    """To [batch, frames, height, width, channels]."""
    return x.permute(0, 2, 3, 1).unflatten(0, (batch, -1))


def by_picture(x: Tensor) -> Tensor:
    return x.flatten(0, 1).permute(0, 3, 1, 2)


def halve_space(w: Weights, name: str, x: Tensor) -> Tensor:
    return F.conv2d(F.pad(x, (0, 1, 0, 1)), w[f"{name}.resample.1.weight"], w[f"{name}.resample.1.bias"], stride=2)


def frame_pairs(x: Tensor) -> Tensor:
    """Folds each two frames of a clip into the channels."""
    return torch.stack((x[:, 0::2], x[:, 1::2]), -1).flatten(-2)


def down_block(w: Weights, name: str, x: Tensor, batch: int) -> Tensor:
    y = by_clip(halve_space(w, f"{name}.downsampler", residual(w, f"{name}.resnets.0", x)), batch)
    mix = f"{name}.downsampler.time_conv"
    y = torch.cat((y[:, :1], F.linear(frame_pairs(y[:, 1:]), w[f"{mix}.weight"].flatten(1), w[f"{mix}.bias"])), 1)
    shortcut = by_clip(F.avg_pool2d(x, 2), batch)
    shortcut = frame_pairs(torch.cat((torch.zeros_like(shortcut[:, :1]), shortcut), 1))
    return by_picture(y + shortcut.unflatten(-1, (y.shape[-1], -1)).mean(-1))


def up_block(w: Weights, name: str, x: Tensor, batch: int) -> Tensor:
    y = by_clip(residual(w, f"{name}.resnets.1", residual(w, f"{name}.resnets.0", x)), batch)
    mix = f"{name}.upsampler.time_conv"
    later = F.linear(y[:, 1:], w[f"{mix}.weight"].flatten(1), w[f"{mix}.bias"])
    y = by_picture(torch.cat((y[:, :1], torch.stack(later.chunk(2, -1), 2).flatten(1, 2)), 1))
    shortcut = by_picture(by_clip(x, batch).repeat_interleave(2, 1)[:, 1:])
    y = conv(w, f"{name}.upsampler.resample.1", F.interpolate(y, scale_factor=2))
    return y + F.interpolate(shortcut, scale_factor=2)


def patchify(clips: Tensor) -> Tensor:
    """From [batch, frames, 3, height, width] to the pictures of 2x2 patches that the network reads and writes."""
    patches = clips.unflatten(4, (-1, 2)).unflatten(3, (-1, 2)).permute(0, 1, 3, 5, 2, 6, 4)
    return by_picture(patches.flatten(4))


def encode(w: Weights, patches: Tensor, batch: int) -> Tensor:
    x = conv(w, "encoder.conv_in", patches)
    x = halve_space(w, "encoder.down_blocks.0.downsampler", x) + F.avg_pool2d(x, 2)
    x = down_block(w, "encoder.down_blocks.1", x, batch)
    x = down_block(w, "encoder.down_blocks.2", x, batch)
    x = residual(w, "encoder.down_blocks.3.resnets.0", x) + x
    x = residual(w, "encoder.mid_block.resnets.1", residual(w, "encoder.mid_block.resnets.0", x))
    x = conv(w, "encoder.conv_out", activate(w, "encoder.norm_out", x))
    return conv(w, "quant_conv", x)[:, :CHANNELS]


def decode(w: Weights, latents: Tensor, batch: int) -> Tensor:
    x = conv(w, "decoder.conv_in", conv(w, "post_quant_conv", latents))
    x = residual(w, "decoder.mid_block.resnets.1", residual(w, "decoder.mid_block.resnets.0", x))
    x = up_block(w, "decoder.up_blocks.0", x, batch)
    x = up_block(w, "decoder.up_blocks.1", x, batch)
    y = residual(w, "decoder.up_blocks.2.resnets.1", residual(w, "decoder.up_blocks.2.resnets.0", x))
    y = conv(w, "decoder.up_blocks.2.upsampler.resample.1", F.interpolate(y, scale_factor=2))
    # Wan's shortcut sends even channels to even rows and odd channels to odd rows.
    rows = x.permute(0, 2, 3, 1).unflatten(3, (-1, 2)).permute(0, 1, 4, 2, 3).flatten(1, 2)
    x = y + rows.repeat_interleave(2, 2).permute(0, 3, 1, 2)
    return conv(w, "decoder.conv_out", activate(w, "decoder.norm_out", x))
