"""A PyTorch model, deployed to a folder and run by a C program that has no Python in it."""

import subprocess
import tempfile
from pathlib import Path

import torch
from torch import nn

import opgraph
from common import DEVICE, check

SOURCE = Path(__file__).parents[1] / "c" / "classify.c"


class Classifier(nn.Module):  # type: ignore[misc]
    """A convolutional stem, a transformer layer over its patches, and a head."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 64, 4, stride=4), nn.BatchNorm2d(64), nn.ReLU())
        self.layer = nn.TransformerEncoderLayer(64, 2, 128, activation="gelu", batch_first=True)
        self.head = nn.Linear(64, 10)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        patches = self.stem(images).flatten(2).transpose(1, 2)
        return self.head(self.layer(patches).mean(1))


def main() -> None:
    model, batches = Classifier().eval(), torch.randn(3, 2, 3, 32, 32)
    with tempfile.TemporaryDirectory() as folder:
        opgraph.deploy(model, (batches[0],), folder, name="classifier", device=DEVICE)
        print(Path(folder, "classifier.h").read_text())

        program = Path(folder, "classify")
        subprocess.run(["cc", "-std=c99", SOURCE, f"-I{folder}", *opgraph.c_flags(), "-o", program], check=True)
        ran = subprocess.run(
            [program, folder, DEVICE], input=batches.numpy().tobytes(), stdout=subprocess.PIPE, check=True
        )

    scores = torch.frombuffer(bytearray(ran.stdout), dtype=torch.float32).view(6, 10)
    with torch.no_grad():
        check(f"scores from C on {DEVICE}", scores, model(batches.flatten(0, 1)), 1e-5)


if __name__ == "__main__":
    main()
