"""Writes tests/fixtures/tokenizer: small tokenizers, and the ids that `transformers` gives with them."""

import json
import shutil
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, trainers
from tokenizers.pre_tokenizers import ByteLevel, Digits, Sequence, Split
from transformers import AutoTokenizer
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX as QWEN2_PATTERN

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "tokenizer"

UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN_PATTERN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

JSON_PROMPT = {
    "subjects": [{"description": 'A corgi in a "NASA" suit, café au lait fur', "count": 12}],
    "camera": {"motion": "dolly-in", "lens": "35mm f/1.4"},
    "resolution": {"H": 720, "W": 1280},
    "duration": "7.88s",
}

COMBINING = ["s\u0307\u0323", "\u1112\u1161\u11ab", "\uff76\uff9e"]

TEXTS = [
    "",
    " ",
    "a corgi astronaut",
    " A corgi astronaut floats past the window, and the camera follows. ",
    "I'm sure it's the dog they've seen; we'll say you're right, he'd not. Don't.",
    "I'M SURE IT'S WHAT THEY'VEx WE'LLx 'Sx it'\u017fx it'\u00dfx it'\ufb06x it\u2019s",
    "camelCaseWords HTTPServer XMLHttp \u01c5ungla snake_case kebab-case a/b//\n/c",
    "1 22 333 4444 3.14159 1,000,000 1280x720 24fps \u0663\u0664\u0665 \u00b2\u00bd \u2167 \uff11\uff12",
    "a  b   c\td\t\te \n f\n\ng\r\nh\r\n\r\n  i\r j    ",
    "a\u00a0\u00a0b\u3000\u3000c\u2028\u2029d\u0085\u0085e\x0b\x0cf\x1c\x1fg\u200b\u200bh\ufeffi",
    "a \u180e\u180eb  \u180e !\u180e!",
    "\x01\x02\x7f\u00ad \uffff \U0010ffff",
    "Café naïve Ångström straße Ελληνικά привет мир",
    "Cafe\u0301 nai\u0308ve A\u030angstro\u0308m \u212b \u2126 q\u0307\u0323 s\u0307\u0323 \u0301a \u0958 \u0344",
    "\u1112\u1161\u11ab\u1100\u1173\u11af 한글 \ud558\u11ab \u0b95\u0bc6\u0bbe",
    # Long enough to be normalized in pieces, with a mark or a jamo at every kind of offset.
    *("".join("." * (i % 5) + unit for i in range(40)) for unit in COMBINING),
    "\ufb01ne \uff21\uff22 \u2460 \u33c2 \uff76\uff9e",
    "一只柯基宇航员。コーギーの宇宙飛行士、مرحبا بالعالم नमस्ते दुनिया สวัสดี",
    "🐕🚀 👩\u200d🚀 👍🏽 🇯🇵 ❤\ufe0f 1\ufe0f\u20e3 𠀀",
    "aaaaaaaaaaaaa abababababa ......... ====== !!!???",
    "<|im_start|>system\nYou are helpful.<|im_end|>\n<|im_start|>user\nA dog<|im_end|>\n<|vision_start|>",
    "<|im_end|><|im_end|> <|im_end <<|im_end|>> <|endoftext|>x<|im_end|>\u0338",
    "<think>a</think><SPECIAL_1><SPECIAL_12><SPECIAL_123> <d>b</d><|cutoff|><pad><image><only_config>",
    "a \t\u0085<left> b <right>\u3000\x0b c <both>  <both> d<right>\t\te",
    "solo, solos _solo (solo) ésolo solo1 solo",
    "déjà de\u0301ja\u0300 voilà voila\u0300 <a><a><b> 🛸",
    json.dumps(JSON_PROMPT),
    json.dumps(JSON_PROMPT, indent=2, ensure_ascii=False),
]

LOOKUPS = ["<|im_end|>", "<|vision_start|>", "<|cutoff|>", "<|endoftext|>", "a", "Ġ", "no such token"]


def special(*contents):
    return [AddedToken(content, special=True, normalized=False) for content in contents]


def train(normalizer, pre_tokenizer, added, *, first=()):
    """Trains without splitting, so that merges cross word boundaries and a wrong boundary changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=1000,
        initial_alphabet=ByteLevel.alphabet(),
        special_tokens=list(first),
        max_token_length=7,
        show_progress=False,
    )
    pairs = [text[i : i + 2] for text in TEXTS[4:11] for i in range(len(text) - 1)]
    tokenizer.train_from_iterator(TEXTS + pairs, trainer)
    if normalizer:
        tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.add_tokens(added)
    return json.loads(tokenizer.to_str())


def split_by(pattern):
    return Sequence([Split(Regex(pattern), "isolated"), ByteLevel(add_prefix_space=False, use_regex=False)])


def merge_lines(tokenizer):
    return [" ".join(pair) for pair in tokenizer["model"]["merges"]]


def as_file_pair(tokenizer):
    merges = "\n".join(["#version: 0.2", *merge_lines(tokenizer), ""])
    return {"vocab.json": tokenizer["model"]["vocab"], "merges.txt": merges}


def decoder_of(tokenizer):
    return {str(token["id"]): {k: v for k, v in token.items() if k != "id"} for token in tokenizer["added_tokens"]}


def qwen2():
    added = special("<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|vision_start|>") + ["<think>", "</think>"]
    tokenizer = train(normalizers.NFC(), split_by(QWEN2_PATTERN), added)
    decoder = decoder_of(tokenizer)
    decoder[str(max(map(int, decoder)) + 1)] = {"content": "<only_config>", "special": True}
    config = {
        "tokenizer_class": "Qwen2Tokenizer",
        "added_tokens_decoder": dict(reversed(decoder.items())),
        "additional_special_tokens": ["<|im_start|>", "<d>", "</d>", "<|cutoff|>"],
        "image_token": "<image>",
        "pad_token": "<pad>",
        "eos_token": "<|im_end|>",
        "bos_token": None,
    }
    yield "qwen2", {"tokenizer.json": tokenizer, "tokenizer_config.json": config}
    config = config | {"tokenizer_class": "Qwen2TokenizerFast"}
    yield "qwen2-pair", as_file_pair(tokenizer) | {"tokenizer_config.json": config}


def tekken():
    first = ["<|im_start|>", "<|im_end|>", "<|vision_start|>", *(f"<SPECIAL_{i}>" for i in range(1, 13))]
    tokenizer = train(None, split_by(TEKKEN_PATTERN), [], first=first)
    model = tokenizer["model"]
    model["ignore_merges"] = True
    model["vocab"]["Ġastronaut"] = len(model["vocab"])  # No merge leads to it.
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>"}
    yield "tekken", {"tokenizer.json": tokenizer, "tokenizer_config.json": config}


def gpt2():
    tokenizer = train(None, ByteLevel(add_prefix_space=False), [], first=["<|endoftext|>"])
    config = {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}
    yield "gpt2-pair", as_file_pair(tokenizer) | {"tokenizer_config.json": config}

    # As the oldest files are: merges are strings, and newer members are absent.
    tokenizer["model"]["merges"] = merge_lines(tokenizer)
    del tokenizer["model"]["type"], tokenizer["pre_tokenizer"]["use_regex"]
    config = {"tokenizer_class": "PreTrainedTokenizerFast"}
    names = {"eos_token": {"content": "<|endoftext|>"}}
    yield "gpt2", {"tokenizer.json": tokenizer, "tokenizer_config.json": config, "special_tokens_map.json": names}


def options():
    """Every option that the others leave out."""
    added = [
        AddedToken("<left>", lstrip=True),
        AddedToken("<right>", rstrip=True),
        AddedToken("<both>", lstrip=True, rstrip=True, normalized=False),
        AddedToken("solo", single_word=True),
        AddedToken("de\u0301ja\u0300", normalized=True),
        AddedToken("voilà", normalized=False),
        *["<a>", "<a><b>", "\t\t", "🛸"],
    ]
    normalizer = normalizers.Sequence([normalizers.NFKD(), normalizers.NFC()])
    steps = [Split(".", "isolated"), Digits(individual_digits=False), ByteLevel(add_prefix_space=True)]
    config = {"tokenizer_class": "PreTrainedTokenizerFast"}
    yield "options", {"tokenizer.json": train(normalizer, Sequence(steps), added), "tokenizer_config.json": config}

    # As SmolLM2 is: single digits, and bytes that have no token.
    steps = [Digits(individual_digits=True), ByteLevel(add_prefix_space=False)]
    tokenizer = train(normalizers.NFD(), Sequence(steps), [])
    model = tokenizer["model"]
    model["vocab"] = {token: id for token, id in model["vocab"].items() if "g" not in token}
    model["merges"] = [pair for pair in model["merges"] if "g" not in "".join(pair)]
    yield "digits", {"tokenizer.json": tokenizer, "tokenizer_config.json": config}


def write(path, content, *, escaped=False):
    if not isinstance(content, str):
        content = json.dumps(content, ensure_ascii=escaped, separators=(",", ":")) + "\n"
    path.write_text(content, encoding="utf-8")


def main():
    shutil.rmtree(FIXTURES, ignore_errors=True)
    for name, files in [*qwen2(), *tekken(), *gpt2(), *options()]:
        folder = FIXTURES / name
        folder.mkdir(parents=True)
        for file, content in files.items():
            write(folder / file, content, escaped=name == "options")
        oracle = AutoTokenizer.from_pretrained(folder)
        vocab = oracle.get_vocab()
        expected = {
            "eos": vocab.get(oracle.eos_token, -1),
            "tokens": {token: vocab.get(token, -1) for token in LOOKUPS},
            "ids": oracle(TEXTS, add_special_tokens=False).input_ids,
        }
        write(folder / "expected.json", expected)
    write(FIXTURES / "texts.json", {"texts": TEXTS}, escaped=True)


if __name__ == "__main__":
    main()
