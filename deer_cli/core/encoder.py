"""Equation 1: a pretrained encoder turns a window into a state.

Beyond the paper: the state may be the mean over tokens, and a per-token head locates machine-written passages.
"""

from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from deer_cli.core.lora import add_adapters
from deer_cli.errors import DeerError, first_line
from deer_cli.store.config import EncoderConfig


class Encoder(nn.Module):
    def __init__(
        self, base: Path, config: EncoderConfig, dtype: torch.dtype = torch.float32, attention: str | None = None
    ) -> None:
        super().__init__()
        self.config = config
        self.backbone, self.tokenizer = _load_pretrained(base, config.layers, dtype, attention)
        self.hidden: int = self.backbone.config.hidden_size
        self.pad_id: int = self.tokenizer.pad_token_id or 0
        if config.lora_rank:
            add_adapters(self.backbone, config.lora_rank)
        self.token_head = nn.Linear(self.hidden, 1)

    def forward(self, ids: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Map `[B, T]` tokens to `[B, H]` states and `[B, T]` per-token logits."""
        tokens = self.backbone(input_ids=ids, attention_mask=mask).last_hidden_state.float()  # [B, T, H]
        if self.config.pooling == "first":
            state = tokens[:, 0]
        elif mask is None:
            state = tokens.mean(1)
        else:
            state = (tokens * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return state, (tokens * self.token_head.weight).sum(-1) + self.token_head.bias

    @property
    def longest_window(self) -> int:
        # RoBERTa's family reserves two positions.
        positions = getattr(self.backbone.config, "max_position_embeddings", 514) - 2
        return int(min(self.tokenizer.model_max_length, positions))

    def own_parameters(self) -> dict[str, nn.Parameter]:
        """The parameters that a pretrained encoder lacks: the adapters and the token head."""
        parameters = self.named_parameters()
        return {name: p for name, p in parameters if name.startswith("token_head") or name.endswith((".down", ".up"))}


def _load_pretrained(base: Path, layers: int | None, dtype: torch.dtype, attention: str | None) -> tuple[Any, Any]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    safe: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
    try:
        config = transformers.AutoConfig.from_pretrained(base, **safe)
        if config.is_encoder_decoder:
            raise ValueError("it is an encoder-decoder")
        if layers and layers < config.num_hidden_layers:
            config.num_hidden_layers = layers
            if getattr(config, "layer_types", None):
                config.layer_types = config.layer_types[:layers]
        backbone = transformers.AutoModel.from_pretrained(
            base, config=config, dtype=dtype, attn_implementation=attention, use_safetensors=True, **safe
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(base, **safe)
    except Exception as error:  # transformers, tokenizers and safetensors each raise their own kinds
        raise DeerError(
            f"Cannot load the encoder in {base} ({first_line(error)}); give a text encoder with safetensors weights."
        ) from error
    if getattr(backbone, "pooler", None) is not None:
        backbone.pooler = None
    return backbone, tokenizer
