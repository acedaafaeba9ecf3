"""Distillation: a student learns to give a finished model's states and logits on the same crops."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss, smooth_l1_loss

from deer_cli.engines.modules import load_head
from deer_cli.engines.select import open_engine
from deer_cli.errors import UsageError
from deer_cli.store.folder import Model
from deer_cli.text.windows import Ids

_LOGIT_LOSS = 0.25  # weight of the logits beside the states


class Teacher:
    def __init__(self, model: Model, student: Model, device: str) -> None:
        theirs, ours = ((m.encoder.source, m.head.hidden, m.head.domains) for m in (model.config, student.config))
        if theirs != ours:
            raise UsageError("--teacher needs a model with the same encoder and domains as the --init model.")
        self.engine = open_engine(model, device)
        self.experts = load_head(model).experts.to(device)
        self.device = device

    def loss(self, windows: Sequence[Ids], state: Tensor, paths: Tensor, token_logits: Tensor) -> Tensor:
        """How far a student's `[B, H]` states, `[B, D]` path logits and `[B, T]` token logits are from the teacher's.

        Logits are compared, not probabilities: the thresholds lie where a probability has long flattened out.
        """
        ((_, encoded),) = self.engine.encode([(None, list(windows))])
        taught_state = torch.from_numpy(np.stack([window.state for window in encoded])).to(self.device)
        taught_tokens = torch.from_numpy(np.concatenate([window.token_logits for window in encoded])).to(self.device)
        tokens = torch.cat([row[: len(window)] for row, window in zip(token_logits, windows, strict=True)])
        spread = taught_state.var(0, correction=0).mean().clamp(min=1e-4)
        logit_gap = smooth_l1_loss(paths, self.experts.mix(taught_state)) + smooth_l1_loss(tokens, taught_tokens)
        return mse_loss(state, taught_state) / spread + _LOGIT_LOSS * logit_gap
