"""Lloyd's k-means, with one call for each step. The points and centres stay on the device."""

import numpy as np

import kiln

STEP = """
labels = argmin(sum(centres**2, axis=1) - 2 * (points @ centres.T), axis=1)
sums = zeros_like(centres)
add.at(sums, labels, points)
counts = bincount(labels, minlength=len(centres))[:, None]
out = where(counts > 0, sums / counts, centres).astype(centres.dtype)
"""
POINTS, WIDTH, CLUSTERS, STEPS = 50_000, 16, 8, 5


def main() -> None:
    random = np.random.default_rng(0)
    truth = random.normal(0, 10, (CLUSTERS, WIDTH)).astype(np.float32)
    sources = np.arange(POINTS) % CLUSTERS
    points = truth[sources] + random.standard_normal((POINTS, WIDTH), np.float32)

    resident, centres = kiln.to_device(points), kiln.to_device(points[:CLUSTERS])
    for _ in range(STEPS):
        centres = kiln.evaluate(STEP, points=resident, centres=centres)

    for cluster, centre in enumerate(centres.numpy()):
        print(f"centre {cluster} is {np.linalg.norm(centre - truth[cluster]):.3f} from the truth")
        mean = points[sources == cluster].mean(axis=0, dtype=np.float64)
        np.testing.assert_allclose(centre, mean, rtol=1e-6)


if __name__ == "__main__":
    main()
