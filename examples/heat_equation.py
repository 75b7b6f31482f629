"""Heat spreads over a plate that stays on the device. NumPy runs the same lines as a check."""

import numpy as np

import kiln

SIDE, STEPS, RATE = 200, 300, 0.2

# The top edge is held hot and the bottom cold, and no heat leaves by the sides.
STEP = """
u[1:-1, 1:-1] += rate * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4*u[1:-1, 1:-1])
u[0, :] = hot
u[-1, :] = 0
u[:, 0] = u[:, 1]
u[:, -1] = u[:, -2]
"""


def main() -> None:
    expected = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
    plate = kiln.to_device(expected)
    for step in range(STEPS):
        hot = min(step / 2, 100.0)
        kiln.evaluate(STEP, u=plate, rate=RATE, hot=hot, out=plate)
        exec(STEP, {"u": expected, "rate": RATE, "hot": hot})

    print("down the middle:", plate[:30:3, SIDE // 2].numpy().round(1))
    assert np.array_equal(plate, expected)


if __name__ == "__main__":
    main()
