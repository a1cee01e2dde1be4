"""A PyTorch model on opgraph: train it, run it with frozen weights, and read what was left to PyTorch."""

import copy

import torch
from torch import nn

import opgraph
from common import DEVICE, check, randn


class Classifier(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int = 64, class_count: int = 10) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.head = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, class_count))

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        x = x + nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        logits = self.head(x.mean(1))
        return logits, logits.detach().topk(3).indices  # opgraph has no top-k


def main() -> None:
    x, labels = randn(8, 16, 64, dtype=torch.float32), torch.arange(8, device=DEVICE)
    eager = Classifier().to(DEVICE)
    model = opgraph.optimize(copy.deepcopy(eager))

    for each in model, eager:
        optimizer = torch.optim.SGD(each.parameters(), lr=0.1)
        for _ in range(10):
            optimizer.zero_grad()
            nn.functional.cross_entropy(each(x)[0], labels).backward()
            optimizer.step()

    report = opgraph.torch.Report()
    opgraph.optimize(model.eval(), freeze=True, report=report)
    with torch.no_grad():
        check("logits", model(x)[0], eager(x)[0], 1e-4)
    print(report)
    print(report.graphs[0].explain())


if __name__ == "__main__":
    main()
