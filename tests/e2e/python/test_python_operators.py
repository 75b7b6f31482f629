"""kiln.ops, and the example of a data loader."""

import importlib
import inspect
import multiprocessing
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kiln

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
    pytest.mark.usefixtures("python_client"),
]
DATA_LOADER = Path(__file__).parents[3] / "examples/data_loader.py"
X = np.float32([[3, 4, 0], [5, 0, 12]])


def test_arguments_go_by_position_or_keyword_and_ints_set_shapes(device):
    assert_array_equal(kiln.ops.argmax(X), [1, 2])
    assert_array_equal(kiln.ops.argmax(X, 0), [1, 0, 1])
    assert_array_equal(kiln.ops.argmax(x=X, dim=np.int64(1), device=device), [1, 2])
    assert_array_equal(kiln.ops.reverse_array(kiln.to_device(X), None).numpy(), np.flip(X))
    for stride in 1, 2:
        pooled = kiln.evaluate("2d_max_pooling", x=X[None], kernel_size=1, stride=stride, padding=0)
        assert_array_equal(pooled[0], X[::stride, ::stride])


def test_several_results_are_a_tuple_and_go_where_out_says():
    total = np.empty_like(X)
    y, added = kiln.ops.add_rms_norm(X, X, eps=np.float32(0), out=(None, total))
    assert added is total
    assert_array_equal(total, 2 * X)
    assert_allclose(y, X / [[5], [13]] * 3**0.5, rtol=1e-6)
    assert kiln.ops.mul2(total, out=total) is total
    assert_array_equal(total, 4 * X)


def test_mistakes():
    with pytest.raises(TypeError, match="unexpected keyword argument 'axis'; did you mean 'dim'"):
        kiln.ops.softmax(X, axis=0)
    with pytest.raises(TypeError, match="an array or None for each"):
        kiln.ops.add_rms_norm(X, X, out=X)
    with pytest.raises(kiln.InvalidError, match="softmax: 'dim' is 2"):
        kiln.ops.softmax(X, 2)


def test_pytorchs_spelling_means_the_same_or_is_refused():
    x = np.arange(36, dtype=np.float32).reshape(6, 6)
    assert_array_equal(kiln.ops.max_pool2d(x, 2), x[1::2, 1::2])
    assert_array_equal(kiln.ops.max_pool2d(x, np.array(3)), x[2::3, 2::3])
    assert_array_equal(kiln.ops.max_pool2d(x, 3, 1), x[2:, 2:])
    assert_array_equal(kiln.ops.max_pool2d(x, 3, padding=1), x[1::3, 1::3])
    with pytest.raises(kiln.InvalidError, match="need a 'kernel_size'"):
        kiln.ops.max_pool2d(x, padding=0)
    with pytest.raises(TypeError, match=r"'dim' of mean\(\) .* not None"):
        kiln.ops.mean(x, None)
    with pytest.raises(TypeError, match=r"'is_causal' .* not None"):
        kiln.ops.scaled_dot_product_attention(x, x, x, None, 0.0)  # a mask, and dropout
    with pytest.raises(TypeError, match=r"'padding' .* not 'same'"):
        kiln.ops.conv1d(x, x[None], padding="same")


def test_they_can_be_found_and_read_about():
    assert {"softmax", "layernorm"} <= set(dir(kiln.ops))
    assert "Any" not in dir(kiln.ops)
    assert inspect.signature(kiln.ops.layer_norm).parameters["eps"].default == 1e-5
    assert "eps: is added under the square root" in kiln.ops.layer_norm.__doc__


def test_the_data_loaders_work_in_forked_processes(monkeypatch):
    monkeypatch.syspath_prepend(DATA_LOADER.parent)
    example = importlib.import_module("data_loader")
    batches = [[example.Images()[index] for index in pair] for pair in ((0, 1), (2, 3))]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        got = np.array(pool.map(example.normalise, batches))
    want = (np.array(batches) / 255 - example.MEAN) / example.STD
    assert got.dtype == np.float16
    assert_allclose(got, np.moveaxis(want, -1, 2), rtol=5e-4, atol=1e-6)
