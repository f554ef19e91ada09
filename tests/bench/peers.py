"""PyTorch's side of the timing cases. Each takes the sizes in a case's name, and returns the ways to do that work."""

import torch
from torch.nn import functional


def linear(rows, outputs, inputs):
    x, weight = torch.randn(rows, inputs), torch.randn(outputs, inputs)
    return [lambda: functional.linear(x, weight)]


def attention(tokens, heads, key_heads, width):
    q, k, v = (torch.randn(1, count, tokens, width) for count in (heads, key_heads, key_heads))
    return [lambda: functional.scaled_dot_product_attention(q, k, v, enable_gqa=heads != key_heads)]


def conv(frames, height, width, inputs, outputs):
    """In both of PyTorch's layouts. Two frames of history come first."""
    x, weight = torch.randn(1, inputs, frames + 2, height, width), torch.randn(outputs, inputs, 3, 3, 3)
    bias = torch.randn(outputs)
    last = [tensor.contiguous(memory_format=torch.channels_last_3d) for tensor in (x, weight)]
    return [lambda pair=pair: functional.conv3d(*pair, bias, padding=(0, 1, 1)) for pair in ((x, weight), last)]
