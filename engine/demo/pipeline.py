"""Puts the parts into diffusers' pipeline, which also wraps the prompts for training."""

from diffusers import AutoencoderKLWan, Cosmos3OmniPipeline, Cosmos3OmniTransformer, UniPCMultistepScheduler
from diffusers.modular_pipelines.cosmos.encoders import _SYSTEM_PROMPT_TRANSFER
from transformers import PreTrainedTokenizerFast

from clips import Format

SHIFT = 5.0  # the frames of a clip repeat one another, so its layout is settled while the noise is still strong


def assemble(
    transformer: Cosmos3OmniTransformer, vae: AutoencoderKLWan, tokenizer: PreTrainedTokenizerFast
) -> Cosmos3OmniPipeline:
    return Cosmos3OmniPipeline(
        transformer=transformer,
        text_tokenizer=tokenizer,
        vae=vae,
        scheduler=UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=SHIFT),
        enable_safety_checker=False,
        default_use_system_prompt=False,
    )


def prompt_ids(pipe: Cosmos3OmniPipeline, prompt: str, form: Format) -> list[int]:
    """An empty prompt stands for the negative one."""
    ids: list[list[int]] = pipe.tokenize_prompt(prompt, None, form.frames, form.height, form.width, form.fps)
    return ids[0] if prompt else ids[1]


def transfer_ids(pipe: Cosmos3OmniPipeline, prompt: str) -> list[int]:
    chat = [{"role": "system", "content": _SYSTEM_PROMPT_TRANSFER}, {"role": "user", "content": prompt}]
    ids = pipe.text_tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True).input_ids
    return [*ids, pipe.llm_special_tokens["eos_token_id"], pipe.llm_special_tokens["start_of_generation"]]
