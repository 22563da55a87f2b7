"""Trains the demo's model, and writes digits.onnx and seven.png beside this file.

Needs torch, onnx, scikit-learn and Pillow. The data is "Optical Recognition of Handwritten Digits"
by E. Alpaydin and C. Kaynak (UCI Machine Learning Repository, CC BY 4.0), as scikit-learn ships it:
1,797 pictures of 8x8 pixels.
"""

from pathlib import Path

import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch import nn

FOLDER = Path(__file__).parent
HELD_OUT = 360
EPOCHS = 40
BATCH = 64


def build_network() -> nn.Sequential:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]

    return nn.Sequential(
        *block(1, 16),
        *block(16, 32),
        nn.MaxPool2d(2),
        *block(32, 32),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 10),
    )


def distort(images: torch.Tensor) -> torch.Tensor:
    """Shifts, shears and scales each picture a little, as another hand or a resize would."""
    transforms = torch.eye(2, 3) + 0.08 * torch.randn(len(images), 2, 3)
    grid = nn.functional.affine_grid(transforms, list(images.shape), align_corners=False)
    return 1 - nn.functional.grid_sample(1 - images, grid, align_corners=False)


def train(network: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(distort(images[batch])), labels[batch]).backward()
            optimizer.step()
        schedule.step()


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    # The data counts ink from 0 to 16. The model takes brightness, as a picture holds it.
    images = 1 - torch.tensor(digits.images, dtype=torch.float32).unsqueeze(1) / 16
    labels = torch.tensor(digits.target)

    network = build_network()
    train(network, images[:-HELD_OUT], labels[:-HELD_OUT])
    model = nn.Sequential(network, nn.Softmax(dim=1)).eval()
    images, labels = images[-HELD_OUT:], labels[-HELD_OUT:]
    print(f"{int((model(images).argmax(1) == labels).sum())} of {HELD_OUT} held-out digits right")

    torch.onnx.export(
        model,
        (images[:1],),
        FOLDER / "digits.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        opset_version=17,
        dynamo=False,
    )
    seven = Image.fromarray((255 * images[labels == 7][0, 0]).byte().numpy())
    seven.resize((64, 64), Image.Resampling.BICUBIC).save(FOLDER / "seven.png")


if __name__ == "__main__":
    main()
