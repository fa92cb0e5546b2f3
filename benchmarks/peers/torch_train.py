#!/usr/bin/env python3
"""The yardstick models in PyTorch, and their training speed under DDP.

    torchrun --standalone --nproc-per-node 2 torch_train.py cnn [--compile] [--bf16]

Prints one JSON line: samples per second over all ranks (median step) and peak memory.
Import it to get the same models as references for parity tests.
"""

import argparse
import json
import os
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

Batch = tuple[Tensor, Tensor]


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Flatten(), nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)
    )


def cnn() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10),
    )  # fmt: skip


def resnet(name: str) -> nn.Module:
    import torchvision

    model: nn.Module = torchvision.models.get_model(name, num_classes=10)
    return model


def resnet18() -> nn.Module:
    return resnet("resnet18")


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        batch, length, width = x.shape
        q, k, v = self.qkv(self.ln_1(x)).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).reshape(batch, length, width))
        return x + self.down(F.gelu(self.up(self.ln_2(x)), approximate="tanh"))


class Gpt(nn.Module):
    """GPT-2's shape at a size two cores can train: bytes in, tied output weights."""

    def __init__(
        self, vocabulary: int = 256, length: int = 128, width: int = 256, heads: int = 4, layers: int = 4
    ) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
        nn.init.normal_(self.tokens.weight, std=0.02)
        nn.init.normal_(self.positions.weight, std=0.02)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(layers)))
        self.ln_f = nn.LayerNorm(width)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.blocks(self.tokens(ids) + self.positions.weight[: ids.shape[1]])
        return F.linear(self.ln_f(x), self.tokens.weight).flatten(0, 1)


def images(batch: int, *shape: int) -> Batch:
    return torch.randn(batch, *shape), torch.randint(10, (batch,))


def tokens(batch: int, vocabulary: int = 256, length: int = 128) -> Batch:
    return torch.randint(vocabulary, (batch, length)), torch.randint(vocabulary, (batch * length,))


# name: (model, one rank's batch, optimizer)
YARDSTICKS: dict[str, tuple[Callable[[], nn.Module], Callable[[], Batch], str]] = {
    "mlp": (mlp, lambda: images(64, 1, 28, 28), "adamw"),
    "cnn": (cnn, lambda: images(64, 1, 28, 28), "adamw"),
    "resnet18": (resnet18, lambda: images(32, 3, 64, 64), "sgd"),
    "gpt": (Gpt, lambda: tokens(8), "adamw"),
    # Large enough to keep a GPU busy.
    "resnet50": (lambda: resnet("resnet50"), lambda: images(32, 3, 224, 224), "sgd"),
    "gpt2": (lambda: Gpt(50_257, 1024, 768, 12, 12), lambda: tokens(8, 50_257, 1024), "adamw"),
}


def gflop_a_sample(name: str) -> float:
    """The arithmetic of the products and convolutions, forward and backward."""
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    make_model, make_batch, _ = YARDSTICKS[name]
    inputs, targets = make_batch()
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        F.cross_entropy(make_model()(inputs), targets).backward()
    return float(counter.get_total_flops()) / len(inputs) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=YARDSTICKS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--backend", help="default: gloo, or nccl on a GPU")
    parser.add_argument("--store", help="meet through this new file, not at a port of all interfaces")
    parser.add_argument("--count", action="store_true", help="only print the arithmetic of a sample")
    args = parser.parse_args()

    if args.count:
        print(json.dumps({"gflop_a_sample": gflop_a_sample(args.model)}))
        return
    if args.backend == "gradwire":
        import gradwire.torch  # noqa: F401 (it registers the backend)

    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    world = int(os.environ.get("WORLD_SIZE", "1"))
    make_model, make_batch, optimizer_name = YARDSTICKS[args.model]
    model = make_model().to(args.device, memory_format=torch.channels_last)
    batches = [[t.to(args.device) for t in make_batch()] for _ in range(16)]
    for batch in batches:
        if batch[0].dim() == 4:
            batch[0] = batch[0].contiguous(memory_format=torch.channels_last)
    optimizer: torch.optim.Optimizer
    if optimizer_name == "adamw":
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    else:
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, fused=True)
    if world > 1:
        dist.init_process_group(
            args.backend or ("gloo" if args.device == "cpu" else "nccl"),
            Path(args.store).resolve().as_uri() if args.store else "env://",
            rank=int(os.environ["RANK"]),
            world_size=world,
        )
        model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    if args.compile:
        model = torch.compile(model)

    def timed_step(index: int) -> float:
        inputs, targets = batches[index % len(batches)]
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast(args.device, torch.bfloat16, enabled=args.bf16):
            loss = F.cross_entropy(model(inputs), targets)
        loss.backward()
        optimizer.step()
        if args.device != "cpu":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    warm = [timed_step(i) for i in range(5)]
    steps = torch.tensor(max(10, int(args.seconds / warm[-1])), device=args.device)
    if world > 1:
        dist.broadcast(steps, 0)
    step_seconds = statistics.median(timed_step(i) for i in range(int(steps)))
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps({
            **vars(args),
            "torch": torch.__version__,
            "ranks": world,
            "step_ms": round(step_seconds * 1e3, 2),
            "samples_per_s": round(world * len(batches[0][0]) / step_seconds, 1),
            "peak_rss_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        }), flush=True)  # fmt: skip
    if world > 1:
        dist.barrier()
        os._exit(0)  # Gloo's teardown after DDP sometimes hangs.


if __name__ == "__main__":
    main()
