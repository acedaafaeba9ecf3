"""A toy language and a toy encoder, small enough to train in seconds."""

import json
from random import Random

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

GLUE = "the and of to that with for this it are have but they from".split()  # noqa: SIM905
TOPICS = {name: [f"{name}{letter}" for letter in "abcdefghijklmnopqrst"] for name in ("news", "tales", "law")}
VOICES = {
    "human": [f"plain{letter}" for letter in "abcdefghij"],
    "machine": [f"delve{letter}" for letter in "abcdefghij"],
}
# In law, machine text shares the human voice and has a tell of its own, which a model must be taught.
LAW_TELL = TOPICS["tales"][:4]

RECIPE = """
lora_rank = 4
window = 64
domain_experts = 2
shared_experts = 2
expert_width = 8
crop_lengths = [32, 60]
batch_tokens = 512
learning_rate = 0.01
splice = 0.3
steps = 150
epochs = 1000
router_share = 0.2
validate_every = 50
validation_rows = 60

[router]
width = 16
epochs = 10
"""


def text(label, domain="news", words=70, seed=0):
    rng = Random(f"{label} {domain} {seed}")
    voice = VOICES[label]
    if domain == "law":
        voice = VOICES["human"] + (LAW_TELL * 3 if label == "machine" else [])
    tokens = [rng.choice((GLUE, TOPICS[domain], voice)[index % 3]) for index in range(words)]
    return " ".join(" ".join(tokens[start : start + 10]) + "." for start in range(0, words, 10))


def rows(count, domains=("news", "tales"), start=0, words=70):
    return [
        {"text": text(label, domain, words, seed), "label": label, "domain": domain}
        for seed in range(start, start + count)
        for domain in domains
        for label in VOICES
    ]


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def save_encoder(folder, model_type="roberta"):
    words = ["<s>", "<pad>", "</s>", "<unk>", ".", *GLUE, *(w for ws in (TOPICS | VOICES).values() for w in ws)]
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)])
    specials = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **specials).save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    ids = {"vocab_size": len(words), "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, max_position_embeddings=130, **sizes, **ids)
    AutoModel.from_config(config).save_pretrained(folder)
    return folder
