"""A forked pool finds each query's 10 best matches in one matrix that all its processes share."""

import multiprocessing
import os

import numpy as np
from numpy.typing import NDArray

import kiln

ROWS, WIDTH, BEST = 100_000, 64, 10
NAME = f"embeddings-{os.getpid()}"


def best_matches(query: NDArray[np.float32]) -> list[int]:
    matrix = kiln.open_named(NAME)  # no copy, and no CUDA context
    nearest = f"topk(sum((m - q)**2, axis=1), {BEST}, largest=False)[1]"
    return [int(row) for row in kiln.evaluate(nearest, m=matrix, q=query).numpy()]


def main() -> None:
    random = np.random.default_rng(0)
    matrix = random.standard_normal((ROWS, WIDTH), np.float32)
    sources = random.integers(ROWS, size=8)
    queries = matrix[sources] + 0.1 * random.standard_normal((len(sources), WIDTH), np.float32)

    kiln.publish(NAME, matrix)
    try:
        with multiprocessing.get_context("fork").Pool(4) as pool:
            matches = pool.map(best_matches, queries)
    finally:
        kiln.remove_named(NAME)

    for source, rows in zip(sources, matches, strict=True):
        print(f"near row {source}: {rows}")
        assert rows[0] == source


if __name__ == "__main__":
    main()
