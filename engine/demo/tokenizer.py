"""A byte-level BPE tokenizer that makes the demo's prompts short, and the meaning of each of its tokens."""

import torch
from diffusers.modular_pipelines.cosmos.encoders import _SYSTEM_PROMPT_TRANSFER
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from clips import Format
from prompts import FILLERS, KNOWN_WORDS

SPECIAL_TOKENS = ["<|im_start|>", "<|im_end|>", "<|vision_start|>"]
CHAT_TEMPLATE = (
    r"{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}{% endfor %}"
    r"{{ '<|im_start|>assistant\n' }}"
)
# Tokens of one meaning share one embedding, and all unknown tokens share the first. That makes the model indifferent
# to capitals and to words that it never saw, without spending training on either.
MEANINGS = ["", *SPECIAL_TOKENS, "from", "to", *dict.fromkeys(KNOWN_WORDS.values())]

KNOWN = "(?i:" + "|".join(KNOWN_WORDS) + ")"
PIECES = (
    r" ?(?:The video is (?:not )?\d|This image is (?:not )?of \d|You are a helpful assistant)[^\n]*",  # boilerplate
    rf" ?(?<!\p{{L}}){KNOWN}(?!\p{{L}})",
    rf" ?(?:(?!{KNOWN})\p{{L}})+",  # stops before a known word inside another, so that "bored" holds no "red"
    r"[\s\S]",
)


def boilerplate(form: Format) -> list[str]:
    """The sentences that the pipeline appends to a prompt and to a negative prompt."""
    size = f"{form.height}x{form.width} resolution."
    video = f"The video is {form.frames / form.fps:.1f} seconds long and is of {form.fps} FPS. This video is of {size}"
    sentences = [video, f"This image is of {size}"]
    return sentences + [sentence.replace(" is ", " is not ") for sentence in sentences]


def build() -> PreTrainedTokenizerFast:
    known = [case(word) for word in (*KNOWN_WORDS, "from", "to") for case in (str.lower, str.title, str.upper)]
    whole = [space + text for text in (*known, *FILLERS, *boilerplate(Format())) for space in ("", " ")]
    whole += ["system", "user", "assistant", _SYSTEM_PROMPT_TRANSFER]
    # Seen once each, these leave tokens for the phrases between the numbers and none for the numbers.
    phrases = [" " + text for n in range(1, 100) for text in boilerplate(Format(16 * n, 1600 - 16 * n, 101 - n, n))]

    bpe = Tokenizer(models.BPE())
    bpe.normalizer = normalizers.NFC()
    bpe.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex("|".join(PIECES)), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    bpe.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(min_frequency=20, initial_alphabet=alphabet, show_progress=False)
    bpe.train_from_iterator(whole * 20 + phrases, trainer)
    bpe.add_special_tokens(SPECIAL_TOKENS)
    assert all(len(bpe.encode(text).ids) == 1 for text in known)
    return PreTrainedTokenizerFast(tokenizer_object=bpe, eos_token="<|im_end|>", chat_template=CHAT_TEMPLATE)


def meanings(tokenizer: PreTrainedTokenizerFast) -> Tensor:
    """For each token, its index in MEANINGS."""
    words = (token.removeprefix("Ġ").lower() for token in tokenizer.convert_ids_to_tokens(list(range(len(tokenizer)))))
    names = (KNOWN_WORDS.get(word, word) for word in words)
    return torch.tensor([MEANINGS.index(name) if name in MEANINGS else 0 for name in names])
