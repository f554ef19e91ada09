"""Adds to tests/fixtures/cosmos3, after cosmos3_fixtures.py: what diffusers makes with pictures, actions and sound."""

import math
import shutil

import cosmos3_fixtures as text
import cosmos3_models as models
import torch
import torch.nn.functional as F
from diffusers import Cosmos3AVAEAudioTokenizer
from diffusers.modular_pipelines.cosmos.modular_blocks_cosmos3 import Cosmos3OmniBlocks
from diffusers.pipelines.cosmos.pipeline_cosmos3_omni import CosmosActionCondition, _preprocess_conditioning_image
from diffusers.video_processor import VideoProcessor
from PIL import Image
from safetensors.torch import save_file

OUT = text.OUT / "inputs"
ROBOT = {
    "transformer": {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 32, "rope_axes_dim": [6, 5, 5]}
    | {"action_gen": True, "action_dim": 11, "num_embodiment_domains": 5, "sound_gen": True, "sound_dim": 16},
    "vae": models.WAN22 | {"base_dim": 2, "decoder_base_dim": 2},
    "tokenizer": "qwen2",
    "layout": "sharded",
}
CLIP = text.CLIP | {"model": "nano", "prompt": "A red planet", "frames": 9, "steps": 3, "task": "auto", "sound": False}
CLIP |= {"init": None, "controls": {}}
TRANSFER = {"guidance": -1.0, "frames": 0}

# An input is [pictures, height, width]. "upstream" holds the arguments that stand for our options and defaults.
CASES = {
    "image": {"init": [1, 90, 100]},
    "image-enlarged": {"model": "super", "init": [1, 11, 30], "width": 40, "height": 24, "frames": 5},
    "image-distilled": {"model": "distilled", "init": [1, 32, 48], "guidance": 1.0, "steps": 4},
    "video": {"init": [7, 50, 70], "frames": 13},
    "video-short": {"model": "edge", "init": [3, 32, 48], "task": "continue"},
    "video-distilled": {"model": "distilled", "init": [5, 32, 48], "guidance": 1.0, "steps": 4},
    "chained": {"frames": 13, "options": "window=9"},
    "transfer": TRANSFER
    | {"controls": {"edge": [9, 45, 80]}, "negative_prompt": "blurry"}
    | {"upstream": {"guidance_scale": 3.0, "control_guidance": 1.5}},
    "transfer-two": TRANSFER
    | {"model": "edge", "controls": {"seg": [7, 32, 48], "blur": [7, 20, 20]}, "shift": 5.0, "guidance": 2.0}
    | {"options": "control-guidance=1", "upstream": {"control_guidance": 1.0}},
    "transfer-chunks": TRANSFER
    | {"controls": {"wsm": [23, 32, 48]}, "init": [6, 40, 40], "frames": 20, "options": "window=9"}
    | {"upstream": {"guidance_scale": 1.0, "control_guidance": 3.0, "num_video_frames_per_chunk": 9}},
    "transfer-padded": TRANSFER
    | {"model": "super", "controls": {"seg": [2, 24, 40]}, "init": [1, 30, 30]}
    | {"options": "window=9"}
    | {"upstream": {"guidance_scale": 3.0, "control_guidance": 2.0, "num_video_frames_per_chunk": 9}},
    "transfer-image": TRANSFER
    | {"controls": {"depth": [1, 32, 48]}, "upstream": {"guidance_scale": 3.0, "control_guidance": 1.5}},
    "sound": {"sound": True, "init": [1, 32, 48], "fps": 30},
    "actions": {"model": "robot", "init": [1, 32, 48], "frames": 0, "fps": 10, "sound": True}
    | {"prompt": ' Push the "T"\tto caf\u00e9 \U0001f415\x7f\n', "actions": [8, 2]}
    | {"options": "action-domain=pusht,action-tier=256", "action": {"domain_name": "pusht", "chunk_size": 8}},
    "actions-reflected": {"model": "robot", "init": [1, 112, 176], "width": 176, "height": 112, "frames": 5}
    | {
        "fps": 3,
        "guidance": 1.0,
        "actions": [3, 9],
        "options": "action-domain=av,action-tier=256,action-view=wrist_view",
    }
    | {"action": {"domain_name": "av", "chunk_size": 4, "view_point": "wrist_view"}},
}


def random_pictures(count, height, width):
    """Smooth in part, so that resizing leaves some contrast."""
    smooth = F.interpolate(torch.rand(count, 3, 4, 5), (height, width), mode="bicubic")
    pictures = (smooth + 0.15 * torch.randn(count, 3, height, width)).clamp(0, 1)
    return (255 * pictures).round().byte().permute(0, 2, 3, 1).contiguous()


def as_pil(pictures):
    return [Image.fromarray(picture.numpy()) for picture in pictures]


def build_pipeline(case, bf16):
    pipeline = text.build_pipeline(case, bf16)
    if case["sound"]:
        tokenizer = Cosmos3AVAEAudioTokenizer.from_pretrained(text.OUT / case["model"] / "sound_tokenizer")
        pipeline.sound_tokenizer = tokenizer.to(torch.bfloat16 if bf16 else torch.float32)
    if not case["controls"]:
        return pipeline
    modular = Cosmos3OmniBlocks().init_pipeline()
    names = ("transformer", "text_tokenizer", "vae", "scheduler")
    modular.update_components(**{name: getattr(pipeline, name) for name in names})
    modular.disable_safety_checker()
    return modular


def generate(pipeline, case, inputs):
    """Returns frames of [count, 3, height, width] in [0, 1], and the sound or None."""
    arguments = {"prompt": case["prompt"], "fps": float(case["fps"]), "output_type": "pt"}
    arguments |= {"generator": torch.Generator("cpu").manual_seed(case["seed"])}
    init = as_pil(inputs["init"]) if case["init"] else []
    if "action" in case:
        action = {"mode": "forward_dynamics", "resolution_tier": 256, "raw_actions": inputs["actions"]}
        arguments["action"] = CosmosActionCondition(**action, **case["action"], image=init[0])
    else:
        arguments |= {"width": case["width"], "height": case["height"], "num_frames": case["frames"] or None}
        if init:
            arguments |= {"image": init[0]} if len(init) == 1 and not case["controls"] else {"video": init}
    if case["model"] == "distilled":
        return pipeline(**arguments, output="videos"), None

    arguments |= {"num_inference_steps": case["steps"], "guidance_scale": case["guidance"]}
    arguments |= {"negative_prompt": case["negative_prompt"]} | case.get("upstream", {})
    if case["controls"]:
        controls = {kind: as_pil(inputs[kind]) for kind in case["controls"]}
        return pipeline(
            **arguments, control_videos=controls, num_first_chunk_conditional_frames=5, output="videos"
        ), None
    if case["options"] == "window=9":
        first = pipeline(**arguments | {"num_frames": 9}).video.float()
        return torch.cat([first, pipeline(**arguments | {"num_frames": 9}, video=first[-5:]).video[5:]]), None
    result = pipeline(**arguments, enable_sound=case["sound"])
    return result.video, result.sound


def as_bytes(video):
    return (video.float().permute(0, 2, 3, 1) * 255).round().byte().contiguous()


def first_pass(arguments, out):
    """The transformer's inputs and outputs, laid out as ours are."""
    *controls, latents = (text.channels_last(tokens) for tokens in arguments["vision_tokens"])
    clean = len(latents) - len(arguments["vision_noisy_frame_indexes"][-1])
    tensors = {"ids": arguments["input_ids"].int(), "timestep": arguments["vision_timesteps"][:1].float()}
    tensors |= {"latents": latents, "velocity": text.channels_last(out[0][-1])[clean:].contiguous()}
    if controls:
        tensors["controls"] = torch.stack(controls).flatten(0, 1)
    if arguments.get("sound_tokens"):
        tensors["sound"] = arguments["sound_tokens"][0].T.float().contiguous()
        tensors["sound_velocity"] = out[1][0].T.float().contiguous()
    if arguments.get("action_tokens"):
        tensors["actions"] = arguments["action_tokens"][0].float()
        tensors["domain"] = arguments["action_domain_ids"][0].int()
    return tensors


def in_bf16(arguments):
    return {
        key: [tensor.bfloat16() for tensor in value] if key.endswith("_tokens") and value else value
        for key, value in arguments.items()
    }


def record(name, case):
    inputs = {
        key: random_pictures(*shape) for key, shape in ({"init": case["init"]} | case["controls"]).items() if shape
    }
    if "actions" in case:
        inputs["actions"] = torch.randn(case["actions"])
        models.write_json(OUT / f"{name}.json", inputs["actions"].tolist())
    exact, rough = build_pipeline(case, bf16=False), build_pipeline(case, bf16=True)
    passes = text.record_passes(exact)
    (video, sound), (rough_video, rough_sound) = generate(exact, case, inputs), generate(rough, case, inputs)

    waypoints = first_pass(*passes[0])
    rough_waypoints = first_pass(passes[0][0], rough.transformer(**in_bf16(passes[0][0])))
    inputs.pop("actions", None)
    tensors = inputs | {"frames": as_bytes(video)} | {f"pass/{key}": value for key, value in waypoints.items()}
    worst = (as_bytes(rough_video).float() - tensors["frames"].float()).square().mean((1, 2, 3)).max().item()
    errors = {"bf16_frames_db": 10 * math.log10(255**2 / worst)}
    for key in {"velocity", "sound_velocity"} & set(waypoints):
        errors[f"bf16_{key}_error"] = text.relative_error(rough_waypoints[key], waypoints[key])
    if case["sound"]:
        tensors["sound"] = sound.T.contiguous()
        errors["bf16_sound_error"] = text.relative_error(rough_sound, sound)
    save_file(tensors, OUT / f"{name}.safetensors")
    return {key: value for key, value in case.items() if key not in ("upstream", "action")} | dict(
        sorted(errors.items())
    )


def record_encoders():
    tensors = {"pictures": random_pictures(9, 32, 48) / 127.5 - 1}
    video = tensors["pictures"].permute(3, 0, 1, 2)[None]
    for name in ("nano", "edge", "super"):
        exact, rough = (
            text.channels_last(text.build_pipeline(CLIP | {"model": name}, bf16)._encode_video(video))
            for bf16 in (False, True)
        )
        tensors |= {name: exact, f"{name}/bf16_error": torch.tensor([text.relative_error(rough, exact)])}
    save_file(tensors, OUT / "encoders.safetensors")


def record_fits():
    tensors = {}
    processor = VideoProcessor(vae_scale_factor=16, resample="bilinear")
    for height, width in ((1, 1), (3, 200), (31, 49), (32, 51), (33, 48), (64, 96), (167, 53), (101, 173)):
        picture = tensors[f"{width}x{height}"] = random_pictures(1, height, width)
        fits = {
            "stretch": processor.preprocess_video(as_pil(picture), height=32, width=48)[0, :, 0],
            "cover": _preprocess_conditioning_image(as_pil(picture)[0], height=32, width=48)[0],
        }
        for fit, values in fits.items():
            tensors[f"{width}x{height}/{fit}"] = as_bytes(values[None] / 2 + 0.5)
    save_file(tensors, OUT / "fits.safetensors")


def main():
    for folder in (OUT, text.OUT / "robot"):
        shutil.rmtree(folder, ignore_errors=True)
    OUT.mkdir()
    torch.manual_seed(2)
    torch.set_grad_enabled(False)
    models.MODELS["robot"] = ROBOT
    models.write_model(text.OUT / "robot", ROBOT)
    for name in ("nano", "robot"):
        shutil.copytree(models.FIXTURES / "sound" / "stereo", text.OUT / name / "sound_tokenizer", dirs_exist_ok=True)
    record_fits()
    record_encoders()
    cases = {name: record(name, CLIP | {"seed": seed} | case) for seed, (name, case) in enumerate(CASES.items())}
    models.write_json(OUT / "cases.json", cases)


if __name__ == "__main__":
    main()
