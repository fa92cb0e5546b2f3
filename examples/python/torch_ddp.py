"""PyTorch's DDP over gradwire, under torchrun or: gradwire run -n 2 -- python torch_ddp.py"""

import gradwire.torch  # noqa: F401 (it registers the backend)
import torch
import torch.distributed as dist

dist.init_process_group("gradwire")
torch.manual_seed(dist.get_rank())
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for _ in range(100):
    x = torch.randn(32, 1)
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), 3 * x - 1).backward()
    optimizer.step()

if dist.get_rank() == 0:
    print(f"slope {model.module.weight.item():.1f}, offset {model.module.bias.item():.1f}")
dist.destroy_process_group()
