"""Writes tests/fixtures/convert: awkward layers, and what the upstream quantizers make of them.

Run it on a processor with AVX-512, since PyTorch sums the rotation in other orders elsewhere. The files of released
format versions, in version-N/, are never written again.
"""

from pathlib import Path

import torch
from comfy_kitchen.backends.eager import convrot_w4a4
from quantizers import FLAGS, quantize, relative_error
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parents[1] / "fixtures" / "convert"
DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}
MULTIPLES = {"comfy": 1, "modelopt": 16, "convrot": 256}
HADAMARD = convrot_w4a4._build_hadamard(256, dtype=torch.float64)


def heavy_tailed(rows, columns, spread=1.0):
    return 0.02 * torch.randn(rows, columns) * torch.exp(spread * torch.randn(rows, columns)).clamp(max=1e4)


def edges():
    """The global scale is exactly 2^-8, so that values land on ties of the codes and of the scales."""
    weight = torch.zeros(16, 256)
    blocks = weight.view(-1, 16)
    ties = torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5])
    block = torch.cat([torch.tensor([6, -0.0]), ties, -ties])
    scales = [448, 17, 19, 1.0625, 1.1875] + [2.0**power for power in range(-13, 9)] + [1.5 / 512, 2.5 / 512, 7.5 / 512]
    for index, scale in enumerate(scales):
        blocks[index] = block * scale / 256
    weight[2] = -0.0
    weight[3, 7] = 1  # rotates to 256 equal magnitudes
    weight[4] = (torch.randint(-14, 15, (256,)).double() / 16 @ HADAMARD).float()  # rotates to ties of INT4
    weight[5] = 1e-12 * torch.randn(256)  # under the least row scale
    weight[6, :3] = torch.tensor([1, -2, 3]) * 2.0**-21  # a row scale that is zero in F16
    weight[8:] = torch.randn(8, 256) * 10 ** -torch.arange(8.0)[:, None]
    return weight


def order_sensitive(dtype):
    """Rows whose bytes would differ if the rotation were exact."""
    rows = []
    while len(rows) < 16:
        weight = heavy_tailed(8192, 256, 3).to(dtype)
        theirs = quantize("convrot", weight)
        codes, scales = convrot_w4a4.quantize_signed_int4_rowwise((weight.double() @ HADAMARD).to(dtype))
        by_scale = scales != theirs["weight_scale"]
        rows += [*weight[by_scale][:1], *weight[(codes != theirs["weight"]).any(1) & ~by_scale]]
        if dtype == torch.float32 and len(rows) > 8:  # nearly every scale is sensitive, and hardly any code
            rows += weight[by_scale][1:9]
    return torch.stack(rows[:16])


def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    layers = {}
    for name, dtype in DTYPES.items():
        cases = {"plain": heavy_tailed(18, 512), "edges": edges(), "order": order_sensitive(dtype)}
        cases |= {"small": 1e-3 * torch.randn(8, 48), "tall": heavy_tailed(131, 80), "ragged": heavy_tailed(5, 275)}
        layers |= {f"{name}.{case}": weight.to(dtype) for case, weight in cases.items()}
    FOLDER.mkdir(exist_ok=True)
    kept = {"norm.weight": torch.randn(7).bfloat16(), "count": torch.tensor(3), "empty": torch.zeros(0, 4)}
    kept["mask"] = torch.full((3, 3), -torch.inf)
    weights = {f"{layer}.weight": weight for layer, weight in layers.items()}
    save_file(weights | kept, FOLDER / "layers.safetensors", {"note": 'a "quote", a \\, \x1f and é\n'})

    for recipe in FLAGS:
        tensors, errors = dict(kept), {}
        for layer, weight in layers.items():
            if weight.shape[1] % MULTIPLES[recipe]:
                continue
            parts = quantize(recipe, weight)
            tensors |= {f"{layer}.{suffix}": tensor.contiguous() for suffix, tensor in parts.items()}
            errors[layer] = repr(relative_error(recipe, parts, weight))
        save_file(tensors, FOLDER / f"{recipe}.safetensors", errors)


if __name__ == "__main__":
    main()
