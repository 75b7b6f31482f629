"""Finds the row that lies furthest from the others, in an array that a Dask cluster holds."""

import dask.array as da
from distributed import Client, LocalCluster

import kiln.dask

PROGRAM = """
z = (x - mean(x, axis=0)) / std(x, axis=0)
distance = sqrt(sum(z**2, axis=1))
row = argmax(distance); furthest = max(distance)
"""


def main() -> None:
    x = da.random.default_rng(0).standard_normal((400_000, 16), chunks=(50_000, 16))
    x[123_456] = 9
    lazy = kiln.dask.evaluate(PROGRAM, x=x, results=["row", "furthest"])
    # On a cluster of many machines, each worker finds the daemon of its own.
    with LocalCluster(n_workers=2, dashboard_address="127.0.0.1:0") as cluster, Client(cluster):
        row, furthest = da.compute(lazy["row"], lazy["furthest"])
    print(f"row {row} lies {furthest:.1f} standard deviations out")
    assert row == 123_456


if __name__ == "__main__":
    main()
