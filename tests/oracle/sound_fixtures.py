"""Writes tests/fixtures/sound: tiny sound tokenizers with awkward sizes, and what diffusers decodes with them."""

import shutil
from pathlib import Path

import torch
from diffusers.models.autoencoders.autoencoder_cosmos3_audio import Cosmos3AVAEAudioTokenizer
from safetensors.torch import save_file

OUT = Path(__file__).resolve().parents[1] / "fixtures" / "sound"
ENCODER = {"enc_dim": 2, "enc_c_mults": [1], "enc_strides": [2], "enc_num_blocks": 1, "enc_n_fft": 16}

# The settings, the stored type, and the token counts of the cases. The longest make the decoder work in pieces.
MODELS = {
    "stereo": ({"dec_dim": 3, "dec_c_mults": [1, 2, 2, 3, 5], "vocoder_input_dim": 16}, torch.bfloat16, [1, 5]),
    "mono": (
        {"dec_dim": 2, "dec_c_mults": [2, 3], "dec_strides": [2, 3], "vocoder_input_dim": 3, "dec_out_channels": 1}
        | {"sampling_rate": 22050, "encoder_enabled": False},
        torch.float32,
        [1, 2, 4099],
    ),
    "surround": (
        {"dec_dim": 9, "dec_c_mults": [3], "dec_strides": [11], "vocoder_input_dim": 5, "dec_out_channels": 6},
        torch.float16,
        [7],
    ),
}


def random_tokenizer(**settings):
    """At scales that let every branch matter, and that clip a few samples."""
    tokenizer = Cosmos3AVAEAudioTokenizer(**ENCODER | settings).eval()
    for name, parameter in tokenizer.named_parameters():
        if name.endswith("weight_g"):
            parameter.data.normal_(0.3 if "conv2" in name else 0.7, 0.1)
        else:
            parameter.data.normal_(0, 0.1 if name.endswith("bias") else 0.5)
    return tokenizer


def main():
    shutil.rmtree(OUT, ignore_errors=True)
    torch.manual_seed(0)
    cases = {}
    for name, (settings, stored, counts) in MODELS.items():
        tokenizer = random_tokenizer(**settings)
        for parameter in tokenizer.parameters():
            parameter.data = parameter.data.to(stored)
        tokenizer.save_pretrained(OUT / name)
        tokenizer.float()
        for tokens in counts:
            latents = torch.randn(tokens, tokenizer.config.vocoder_input_dim)
            sound = tokenizer.decode(latents.T).T.contiguous()
            cases |= {f"{name}/{tokens}/latents": latents, f"{name}/{tokens}/sound": sound}
            print(f"{name}/{tokens}: deviation {sound.std():.2f}, {(sound.abs() == 1).sum()} samples clipped")
    save_file(cases, OUT / "cases.safetensors")


if __name__ == "__main__":
    with torch.no_grad():
        main()
