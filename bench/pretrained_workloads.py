"""Public models from `transformers`, each with one batch to be fine-tuned on. Weights are downloaded on first use."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

TOKENS = 128


@dataclass
class FineTuning:
    model: nn.Module
    batch: dict[str, Tensor]  # With the labels, from which the model computes its own loss.

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.model.parameters(), lr=1e-5, fused=True)

    def in_channels_last(self) -> "FineTuning":
        """PyTorch's convolutions are faster so."""
        for tensor in (*self.model.parameters(), *self.batch.values()):
            if tensor.dim() == 4:
                tensor.data = tensor.data.contiguous(memory_format=torch.channels_last)
        return self

    def operations_in_a_step(self) -> int:
        # The counter does not know the CPU's fused attention.
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            self.model(**self.batch).loss.backward()
        return int(counter.get_total_flops())

    def export(self, project: Path) -> None:
        import mantissa

        rows = len(self.batch["labels"])
        mantissa.export(
            self.model, project, self.batch, optimizer=self.optimizer(), batch_size=rows, validation_split=0
        )


def resnet18(rows: int) -> FineTuning:
    """It alone has random weights."""
    sizes = {"depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
    model = transformers.ResNetForImageClassification(transformers.ResNetConfig(layer_type="basic", **sizes))
    return FineTuning(model, {"pixel_values": torch.randn(rows, 3, 224, 224), "labels": torch.randint(1000, (rows,))})


def minilm(rows: int) -> FineTuning:
    model = transformers.AutoModelForSequenceClassification.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    ids = torch.randint(model.config.vocab_size, (rows, TOKENS))
    return FineTuning(model.train(), {"input_ids": ids, "labels": torch.randint(2, (rows,))})


def language_model(name: str, rows: int) -> FineTuning:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, use_cache=False)
    ids = torch.randint(model.config.vocab_size, (rows, TOKENS))
    return FineTuning(model.train(), {"input_ids": ids, "labels": ids.clone()})


def flan_t5_small(rows: int) -> FineTuning:
    """It overflows float16, and so is the advisor's workload."""
    name = "google/flan-t5-small"
    source = (
        "Summarize: The ferry left an hour late, as the wind had turned in the night and the pilot would not take her "
        "past the rocks before he could see them. By then most of the passengers had gone back to the inn."
    )
    target = (
        "We walked to the village instead, along the top of the cliffs, and came down by the mill at noon. The miller "
        "had moved his sacks to the loft and sent his son for help, and was sitting on the stairs to wait. He told us "
        "that the lower fields had been under water since the morning, and that nobody had come."
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    batch = tokenizer([source] * rows, text_target=[target] * rows, return_tensors="pt")
    return FineTuning(transformers.AutoModelForSeq2SeqLM.from_pretrained(name).train(), dict(batch))


PRETRAINED: dict[str, Callable[[int], FineTuning]] = {
    "resnet18": resnet18,
    "minilm": minilm,
    "distilgpt2": lambda rows: language_model("distilbert/distilgpt2", rows),
    "smollm2": lambda rows: language_model("HuggingFaceTB/SmolLM2-135M-Instruct", rows),
    "flan_t5_small": flan_t5_small,
}
