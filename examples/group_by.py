"""A filtered group-by in one call: each shop's orders since a day. NumPy runs the same text."""

import numpy as np

import kiln

QUERY = """
wanted = (day >= since) & (quantity > 0)
key, amount = shop[wanted], (price * quantity)[wanted]
orders = bincount(key, minlength=shops)
revenue = bincount(key, weights=amount, minlength=shops)
largest = zeros(shops, amount.dtype)
maximum.at(largest, key, amount)
"""
RESULTS = "orders", "revenue", "largest"
ROWS, SHOPS = 1_000_000, 1000


def main() -> None:
    random = np.random.default_rng(0)
    table = {
        "shop": random.zipf(1.3, ROWS) % SHOPS,
        "day": random.integers(0, 365, ROWS, np.int16),
        "quantity": random.integers(-1, 10, ROWS, np.int16),  # a return is negative
        "price": random.lognormal(3, 1, ROWS).astype(np.float32),
    }
    totals = kiln.evaluate(QUERY, table, since=180, shops=SHOPS, results=RESULTS)

    for shop in np.argsort(-totals["revenue"])[:3]:
        print(f"shop {shop}:", ", ".join(f"{name} {totals[name][shop]:,.0f}" for name in RESULTS))
    in_numpy = vars(np) | table | {"since": 180, "shops": SHOPS}
    exec(QUERY, in_numpy)
    for name in RESULTS:
        np.testing.assert_allclose(totals[name], in_numpy[name], rtol=1e-12)


if __name__ == "__main__":
    main()
