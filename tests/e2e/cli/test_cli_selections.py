"""The command gives results whose lengths depend on the data at their true sizes."""

import io

import numpy as np
from numpy.testing import assert_array_equal


def test_a_selection_is_printed_saved_and_named(kiln):
    x = np.arange(12.0).reshape(4, 3)
    np.save("x.npy", x)
    assert kiln("transform", "x[x > 9]", "x.npy") == kiln("transform", "x", "[10.0,11.0]")
    program = "m = x[:, 0] > 4; a = x[m]; b = flatnonzero(m); c = x[x > 99]"
    kiln("run", program, "x.npy", "-o", "a=a.npy", "-o", "b=t.safetensors", "-o", "c=c.npy")
    assert_array_equal(np.load("a.npy"), x[2:], strict=True)
    assert np.load("c.npy").shape == (0,)
    kiln("transform", "x[x > 2]", "t.safetensors:b", "-o", "@kept")
    assert kiln("transform", "x", "@kept") == kiln("transform", "x", "[3]")
    kiln("rm", "kept")


def test_a_large_input_is_filtered_from_a_pipe_to_a_pipe(kiln):
    x, file = np.random.default_rng(0).random(2_000_003, np.float32), io.BytesIO()
    np.save(file, x)
    out, _ = kiln.run("transform", "x[x < 0.25]", "-", "-o", "-", send=file.getvalue())
    assert_array_equal(np.load(io.BytesIO(out)), x[x < 0.25], strict=True)


def test_the_capacity_is_no_burden(kiln):
    kiln("transform", "repeat(x, r)", "x=[1,2,3]", "r=[1,0,70000]", "-o", "y.npy")
    assert_array_equal(np.load("y.npy"), np.repeat([1, 2, 3], [1, 0, 70000]))
    assert kiln("transform", "argmax(bincount(x))", "[90000,4,90000]") == "90000"
    assert "negative" in kiln.error("transform", "bincount(x)", "[1,-1]")
