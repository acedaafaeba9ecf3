"""Stage 1's optimisation: one step, validation, and the state that a checkpoint holds."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from deer_cli.core.encoder import Encoder
from deer_cli.core.head import Head
from deer_cli.errors import DeerError
from deer_cli.inputs.rows import Row
from deer_cli.store.config import EncoderConfig, HeadConfig
from deer_cli.text.windows import Windower, pad
from deer_cli.training.batches import Crops, Epochs, Example, opening
from deer_cli.training.recipe import Recipe
from deer_cli.training.teacher import Teacher

_WARM_UP = 0.03  # share of the steps
_TOKEN_LOSS = 0.5  # weight of the token head's loss
_VALIDATION_BATCH = 16


def mixed_precision(device: str) -> torch.dtype | None:
    """The half-precision type that the hardware computes natively, if it has one."""
    if device.startswith("cuda"):
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    native = torch.cpu.get_capabilities()
    return torch.bfloat16 if device == "cpu" and (native.get("avx512_bf16") or native.get("amx_bf16")) else None


class Trainer:
    def __init__(
        self, base: Path, config: EncoderConfig, recipe: Recipe, rows: Sequence[Row], seed: int, device: str
    ) -> None:
        torch.manual_seed(seed)
        self.recipe, self.rows, self.seed, self.device = recipe, rows, seed, torch.device(device)
        self.half = mixed_precision(device)
        frozen_dtype = torch.bfloat16 if config.lora_rank and self.half == torch.bfloat16 else torch.float32
        # On a CPU, the fused attention kernel's backward pass is several times slower than plain products.
        self.encoder = Encoder(base, config, frozen_dtype, "eager" if device == "cpu" else None).to(device)
        self.window = min(config.window, self.encoder.longest_window)
        self.windower = Windower(self.encoder.tokenizer.backend_tokenizer, self.window)
        self.head = Head(_head_config(recipe, rows, self.encoder.hidden)).to(device)
        self.batches = (Crops if recipe.crop_lengths else Epochs)(rows, self.windower, recipe, seed)

        modules = nn.ModuleDict({"encoder": self.encoder, "head": self.head})
        self.weights = {name: p for name, p in modules.named_parameters() if p.requires_grad}
        self.restart_average()
        self.teacher: Teacher | None = None
        self.best: dict[str, Tensor] = {}
        self.best_loss = math.inf
        self.step = 0
        self.optimizer = torch.optim.AdamW(self.weights.values(), weight_decay=recipe.weight_decay, fused=True)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.half == torch.float16)

    def restart_average(self) -> None:
        self.average = self._snapshot() if self.recipe.averaging else {}

    def train_step(self, total_steps: int) -> int:
        """Take one step, and return how many tokens it read."""
        torch.manual_seed(self.seed * 1_000_003 + self.step)  # dropout
        self.encoder.train(self.recipe.dropout)
        examples = self.batches.batch(self.step)
        loss = self._loss(examples)
        if not loss.isfinite():
            raise DeerError(f"Training diverged at step {self.step}; lower the recipe's learning_rate.")
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimizer)
        if self.recipe.clip_norm:
            nn.utils.clip_grad_norm_(self.weights.values(), self.recipe.clip_norm)
        self.optimizer.param_groups[0]["lr"] = self._learning_rate(total_steps)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.step += 1
        decay = min(self.recipe.averaging, self.step / (self.step + 9))  # short runs forget their start
        for name, average in self.average.items():
            average.lerp_(self.weights[name].detach(), 1 - decay)
        return sum(len(example.window) for example in examples)

    @torch.no_grad()
    def validate(self, rows: Sequence[Row]) -> tuple[float, Tensor]:
        """Score each row's first window with no domain label, and keep the weights if they are the best so far."""
        self.encoder.eval()
        examples = sorted((opening(self.windower, rows, i) for i in range(len(rows))), key=lambda e: len(e.window))
        logits = torch.empty(len(rows))
        with self._averaged():
            for start in range(0, len(examples), _VALIDATION_BATCH):
                batch = examples[start : start + _VALIDATION_BATCH]
                logits[[example.row for example in batch]] = self.head(self._encode(batch)[0])[0].cpu()
            machine = torch.tensor([row.machine for row in rows])
            losses = cross_entropy(logits, machine.float(), reduction="none")
            weight = self.recipe.human_weight
            loss = float(losses[machine].mean() + weight * losses[~machine].mean()) / (1 + weight)
            if loss < self.best_loss:
                self.best_loss, self.best = loss, self._snapshot()
        return loss, logits

    @torch.no_grad()
    def adopt(self, weights: Mapping[str, Tensor]) -> None:
        for name, tensor in weights.items():
            self.weights[name].copy_(tensor)

    def state(self) -> dict[str, Tensor]:
        """Everything needed to continue, as flat tensors."""
        groups: dict[str, Mapping[str, Tensor]] = {
            "weights": self.weights,
            "average": self.average,
            "best": self.best,
            "run": {
                "step": torch.tensor(self.step),
                "best_loss": torch.tensor(self.best_loss, dtype=torch.float64),
                "hardness": torch.from_numpy(self.batches.hardness),
            },
            **{f"adam{index}": moments for index, moments in self.optimizer.state_dict()["state"].items()},
        }
        return {f"{group}/{name}": t.detach().cpu() for group, tensors in groups.items() for name, t in tensors.items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        groups: dict[str, dict[str, Tensor]] = {"average": {}, "best": {}}
        for key, tensor in state.items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = tensor.clone() if group == "run" else tensor.to(self.device, copy=True)
        self.adopt(groups["weights"])
        self.average, self.best = groups["average"], groups["best"]
        self.step, self.best_loss = int(groups["run"]["step"]), float(groups["run"]["best_loss"])
        self.batches.hardness[:] = groups["run"]["hardness"].numpy()
        moments = {int(group[4:]): tensors for group, tensors in groups.items() if group.startswith("adam")}
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})

    def _encode(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        ids, mask = pad([example.window for example in examples], self.encoder.pad_id)
        with torch.autocast(self.device.type, self.half, enabled=self.half is not None):
            state, token_logits = self.encoder(*(torch.from_numpy(array).to(self.device) for array in (ids, mask)))
        return state, token_logits

    def _loss(self, examples: Sequence[Example]) -> Tensor:
        state, token_logits = self._encode(examples)
        labels = torch.from_numpy(pad([example.labels for example in examples], -1)[0]).to(self.device)  # [B, T]
        real = labels >= 0
        share = (labels == 1).sum(1) / real.sum(1).clamp(min=1)  # machine-written share of each crop

        domains = [self.head.config.domains.index(self.rows[example.row].domain) for example in examples]
        paths = self.head.experts(state)
        logits = paths[range(len(examples)), domains]  # each row takes its own domain's path
        for example, probability, target in zip(examples, logits.sigmoid().tolist(), share.tolist(), strict=True):
            if target in (0, 1):  # not spliced
                self.batches.hardness[example.row] = abs(target - probability)

        loss = self._weighted(logits, share)
        if self.encoder.config.passages:
            loss = loss + _TOKEN_LOSS * self._weighted(token_logits[real], labels[real].float())
        if self.teacher:
            windows = [example.window for example in examples]
            loss = loss + self.recipe.distillation * self.teacher.loss(windows, state, paths, token_logits)
        return loss

    def _weighted(self, logits: Tensor, targets: Tensor) -> Tensor:
        machine_weight = torch.tensor(1 / self.recipe.human_weight, device=self.device)
        return cross_entropy(logits, targets, pos_weight=machine_weight)

    def _learning_rate(self, total_steps: int) -> float:
        if self.recipe.schedule == "constant":
            return self.recipe.learning_rate
        return self.recipe.learning_rate * min((self.step + 1) / (_WARM_UP * total_steps), 1 - self.step / total_steps)

    def _snapshot(self) -> dict[str, Tensor]:
        return {name: weight.detach().clone() for name, weight in self.weights.items()}

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        current = self._snapshot() if self.average else {}
        self.adopt(self.average)
        try:
            yield
        finally:
            self.adopt(current)


def _head_config(recipe: Recipe, rows: Sequence[Row], hidden: int) -> HeadConfig:
    return HeadConfig(
        domains=tuple(sorted({row.domain for row in rows})),
        hidden=hidden,
        domain_experts=recipe.domain_experts,
        shared_experts=recipe.shared_experts,
        expert_width=recipe.expert_width,
        router_width=None,
        top_m=recipe.top_m,
        renormalize=recipe.renormalize,
    )
