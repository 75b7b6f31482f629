"""Programs over Dask arrays, against NumPy on the whole arrays."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kiln
from support.daemons import program

if "libasan" in os.environ.get("LD_PRELOAD", ""):
    pytest.skip("Dask is slow under ASan, and reaches no more C", allow_module_level=True)
da = pytest.importorskip("dask.array", reason="Dask is not installed")
distributed = pytest.importorskip("distributed", reason="Dask is not installed")
kiln_dask = pytest.importorskip("kiln.dask")

pytestmark = pytest.mark.usefixtures("python_client")

X = np.random.default_rng(1).integers(1, 6, (7, 9)).astype(np.float32)  # with many ties
HOLED = np.where(X == 2, np.float32("nan"), X)
CHUNKS = ((3, 0, 1, 3), (2, 7))


def check(text, x, chunks=CHUNKS, **others):
    lazy = kiln_dask.evaluate(text, x=da.from_array(x, chunks), **others)
    expected = eval(text, vars(np) | {"np": np, "x": x} | others)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert_allclose(lazy.compute(scheduler="sync"), expected, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "op",
    """all any argmax argmin count_nonzero max mean min nanmax nanmean nanmin nanprod nanstd nansum
    nanvar prod ptp std sum var""".split(),
)
def test_partial_results_are_combined(op):
    check(f"{op}(x / 2)", HOLED if "nan" in op else X)
    check(f"{op}(x, axis=0)", HOLED)
    check(f"{op}(x - 1, -1, keepdims=True)", X.astype(np.int8))


@pytest.mark.parametrize(
    "text",
    [
        "x * s + row",
        "(x - x.mean(axis=1, keepdims=True)) / np.std(x, axis=0, ddof=1)",
        "sqrt(sum((x - row)**2))",
        "max(sum(x, axis=1)) + s",
        "argmax(x + row, axis=1)",
        "sum(int8(x) * 20, dtype=int8)",
        "var(x * 1j + row, axis=(1, 0))",
        "var(float64(x) + 1e9)",
        "sum(s)",
        "sum(max(x, out=None), axis=0)",
        "sum(astype(row, x.dtype))",
    ],
)
def test_programs(text):
    check(text, X, s=0.5, row=np.arange(9, dtype=np.float32))


def test_activations_may_be_called():
    text, x = "sum(gelu(x, 'tanh') + leaky_relu(x, negative_slope=0.5), axis=0)", X - 4.5
    lazy = kiln_dask.evaluate(text, x=da.from_array(x, 4))
    assert_allclose(lazy.compute(scheduler="sync"), kiln.evaluate(text, x=x), rtol=1e-5)


def test_many_chunks_and_none():
    check("argmin(x)", np.abs(np.arange(40) - 33), chunks=1)
    check("sum(x, axis=0)", np.ones((0, 4)), chunks=2)


def test_narrow_partial_sums_do_not_overflow():
    check("mean(x)", np.full(8, 60000, np.float16), chunks=3)


def test_several_results():
    text = "lo = min(x)  # the least\n    x = x - lo; y = x * 2"
    found = kiln_dask.evaluate(text, x=da.from_array(X, 4), results=["lo", "y"])
    lo, y = da.compute(*found.values(), scheduler="sync")
    assert (lo, y.tolist()) == (1, ((X - 1) * 2).tolist())


@pytest.mark.parametrize(
    "text",
    [
        "x[1:]",
        "x.T",
        "x @ x",
        "sum(x) / x.size",
        "len(x)",
        "x.ravel()",
        "flip(x)",
        "sum(x, k - 1)",
        "max(x, initial=0)",
        "softmax",
        "softmax(x)",
        "max_pool2d(x, 2)",
        "nanargmax(x)",
        "stack([x, x])",
        "random.default_rng(1).normal(x)",
        "add.reduceat(x, int64(x))",
        "np.maximum.accumulate(x)",
        "linalg.norm(x)",
        "np.linalg.norm(x)",
        "x * [1, 2, 3]",
        "x + (1, 2, 3)",
        "zeros_like(x, shape=4)",
        "ones_like(x, None, 4)",
        "full_like(x, 7, None, 4)",
        "x += 1",
        "y = x; y[0] = 1",
        "x[x > 0] *= 2; x",
        "add.at(x, k, 1); x",
        "put_along_axis(x, int(x), 1, 0); x",
        "x[x > 0]",
        "sum(where(x)[0])",
        "i = where(condition=x)",
        "sum(flatnonzero(x))",
        "x.nonzero()",
        "unique(x)",
    ],
)
def test_what_cannot_be_split_is_refused(text):
    with pytest.raises(kiln.ProgramError, match=r"cannot split|scalar input"):
        kiln_dask.evaluate(text, x=da.from_array(X, 4), k=1)


def test_mistakes_are_found_at_once():
    x = da.from_array(X, 4)
    with pytest.raises(kiln.ProgramError, match="did you mean 'axis'"):
        kiln.dask.evaluate("sum(x, dim=0)", x=np.ones(2))
    with pytest.raises(kiln.ProgramError, match="did you mean 'sqrt'"):
        kiln_dask.evaluate("sqr(x)", x=x)
    with pytest.raises(kiln.InvalidError, match="compute_chunk_sizes"):
        kiln_dask.evaluate("x", x=x[x > 1])


@pytest.mark.parametrize(
    ("text", "y", "kind", "message"),
    [
        ("sum(x + y)", np.ones(5), kiln.ProgramError, r"\(7, 9\) and \(5,\) do not broadcast"),
        ("x # \udc80", 1, kiln.InvalidError, "surrogate"),
        ("x\0", 1, kiln.InvalidError, "NUL"),
        (5, 1, TypeError, "must be a str"),
        pytest.param("x" + " + x" * 2000, 1, kiln.LimitError, "too deep", id="long"),
        ("y", np.array([None]), TypeError, "'y' has the dtype object"),
        ("y", [[1], [1, 2]], kiln.InvalidError, "'y' is no array"),
    ],
)
def test_refusals_are_the_packages_own(text, y, kind, message):
    with pytest.raises(kind, match=message):
        kiln_dask.evaluate(text, x=da.from_array(X, 4), y=y)


def calls_run(daemon):
    metrics = subprocess.check_output([program("kiln"), "metrics", "--socket", daemon.socket])
    return int(re.search(rb"^kiln_device_calls_total\S* (\d+)", metrics, re.MULTILINE)[1])


def test_each_worker_of_a_cluster_uses_its_own_daemon(start_daemon, device, tmp_path):
    daemons = [start_daemon(device), start_daemon(device)]
    package = str(Path(kiln.__file__).parents[1])
    local = {
        "host": "127.0.0.1",
        "local_directory": str(tmp_path),
        "dashboard_address": "127.0.0.1:0",
    }
    workers = {
        number: {
            "cls": distributed.Nanny,
            "options": {
                "nthreads": 2,
                "env": {"KILN_SOCKET": own.socket, "PYTHONPATH": package},
                **local,
            },
        }
        for number, own in enumerate(daemons)
    }
    scheduler = {"cls": distributed.Scheduler, "options": {"port": 0, "dashboard": False, **local}}
    x = np.random.default_rng(2).normal(size=(600, 40))
    text = "spread = std(x, axis=0); i = argmax(x)"
    with (
        distributed.SpecCluster(workers, scheduler) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.wait_for_workers(2)
        halves = [
            client.persist(da.from_array(half, 70) + 0, workers=[number])
            for number, half in enumerate(np.split(x, 2))
        ]
        distributed.wait(halves)
        spread, i = da.compute(*kiln_dask.evaluate(text, x=da.concatenate(halves)).values())
    assert_allclose(spread, x.std(axis=0))
    assert i == x.argmax()
    assert all(calls_run(own) for own in daemons)
