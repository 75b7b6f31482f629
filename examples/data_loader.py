"""A PyTorch DataLoader whose forked workers turn uint8 HWC images into float16 CHW on the device.

No worker makes a CUDA context, so they start at once and take no GPU memory of their own.
"""

import numpy as np
from numpy.typing import NDArray

import kiln

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)


class Images:
    """Stands in for decoding files."""

    def __len__(self) -> int:
        return 100

    def __getitem__(self, index: int) -> NDArray[np.uint8]:
        return np.random.default_rng(index).integers(0, 256, (224, 224, 3), np.uint8)


def normalise(images: list[NDArray[np.uint8]]) -> NDArray[np.float16]:
    program = "float16(((float32(x) / 255 - mean) / std).transpose(0, 3, 1, 2))"
    batch: NDArray[np.float16] = kiln.evaluate(program, x=np.stack(images), mean=MEAN, std=STD)
    return batch


def main() -> None:
    import torch

    images = Images()
    loader = torch.utils.data.DataLoader(
        images,
        batch_size=32,
        num_workers=2,
        multiprocessing_context="fork",
        collate_fn=lambda batch: torch.from_numpy(normalise(batch)),
    )
    for number, batch in enumerate(loader):
        first = (images[32 * number] / 255 - MEAN) / STD
        np.testing.assert_allclose(batch[0].numpy(), first.transpose(2, 0, 1), atol=2e-3)
        print(tuple(batch.shape), batch.dtype)


if __name__ == "__main__":
    main()
