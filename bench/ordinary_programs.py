"""Everyday programs of data analysis and machine learning, which ordinary.py times.

Each is spelt as its library's users would. The last line is the result, or a tuple of names.
"""

import dataclasses
from typing import Literal


class Fixed(int):
    """A side that is the same in every run, as those under 16 are."""


@dataclasses.dataclass
class Array:
    """Integers are from 0 to below `bound`, which changes with the sides that equal it."""

    values: Literal["normal", "uniform", "gaps", "sorted", "integers"]
    shape: tuple[int, ...]
    dtype: str
    bound: int = 0


def normal(*shape: int, dtype: str = "float32") -> Array:
    return Array("normal", shape, dtype)


def uniform(*shape: int, dtype: str = "float32") -> Array:
    return Array("uniform", shape, dtype)


def with_gaps(*shape: int) -> Array:
    return Array("gaps", shape, "float32")


def below(bound: int, *shape: int, dtype: str = "int64") -> Array:
    return Array("integers", shape, dtype, bound)


def pixels(*shape: int) -> Array:
    return below(Fixed(256), *shape, dtype="uint8")


@dataclasses.dataclass
class Program:
    name: str
    kiln: str
    torch: str | None  # None where a library has no such function
    cupy: str | None
    inputs: dict[str, Array]
    has_near_ties: bool  # so a rounding may change a few results altogether


PROGRAMS: list[Program] = []
SAME = "the same as Kiln's"


def add(
    name: str,
    kiln: str,
    torch: str | None = SAME,
    cupy: str | None = SAME,
    has_near_ties: bool = False,
    **inputs: Array,
) -> None:
    torch, cupy = (kiln if text is SAME else text for text in (torch, cupy))
    PROGRAMS.append(Program(name, kiln, torch, cupy, inputs, has_near_ties))


# fmt: off

# Tables and statistics
add("std", "std(x)", "x.std(correction=0)", x=normal(30_000_017))
add("column-var", "var(x, axis=0)", "x.var(0, correction=0)", x=normal(400_009, 57))
add("row-std", "std(x, axis=1, ddof=1)", "x.std(1)", x=normal(50_021, 301))
add("standardise", "(x - mean(x, axis=0)) / std(x, axis=0)",
    "s, m = torch.std_mean(x, 0, correction=0); (x - m) / s", x=normal(250_007, 93))
add("min-max-scale", "lo = min(x, axis=0); (x - lo) / (max(x, axis=0) - lo)",
    "lo, hi = x.aminmax(dim=0); (x - lo) / (hi - lo)", x=normal(300_007, 23, dtype="float64"))
add("fill-gaps", "where(isnan(x), nanmean(x, axis=0), x)",
    "torch.where(x.isnan(), x.nanmean(0), x)", x=with_gaps(200_003, 41))
add("covariance", "cov(x.T)", "torch.cov(x.T)", x=normal(100_003, 47, dtype="float64"))
add("correlation", "mean((x - mean(x)) * (y - mean(y))) / (std(x) * std(y))",
    "torch.corrcoef(torch.stack((x, y)))[0, 1]",
    x=normal(5_000_011, dtype="float64"), y=normal(5_000_011, dtype="float64"))
add("weighted-mean", "sum(x * w[:, None], axis=0) / sum(w)", "w @ x / w.sum()",
    x=uniform(700_001, 19), w=uniform(700_001))
add("outliers", "count_nonzero(abs(x - mean(x)) > 3 * std(x))",
    "s, m = torch.std_mean(x, correction=0); ((x - m).abs() > 3 * s).sum()",
    x=normal(9_000_011, dtype="float64"))
add("median", "median(x)", "x.quantile(0.5)", x=uniform(3_000_017))
add("quartiles", "quantile(x, [0.25, 0.5, 0.75], axis=0)",
    "x.quantile(x.new_tensor([0.25, 0.5, 0.75]), 0)",
    "quantile(x, array([0.25, 0.5, 0.75]), axis=0)", x=normal(100_003, 19))
add("histogram", "histogram(x, 64, (-4, 4))[0]", "torch.histc(x, 64, -4, 4)",
    x=normal(20_000_003), has_near_ties=True)
add("value-counts", "bincount(k)", "k.bincount()", k=below(1009, 10_000_019))
add("group-means", "bincount(k, x) / bincount(k)", "k.bincount(x) / k.bincount()",
    k=below(367, 5_000_011), x=uniform(5_000_011, dtype="float64"))
add("unique", "unique(k)", "k.unique()", k=below(100_003, 8_000_009))
add("unique-counts", "u, n = unique(k, return_counts=True); u, n",
    "u, n = k.unique(return_counts=True); u, n", k=below(50_021, 1_000_003, dtype="int32"))
add("few-wide-rows", "x[score > 0.99]", x=normal(100_003, 515), score=uniform(100_003))
add("filter-rows", "x[(x[:, 0] > 0) & (x[:, 3] < 1)]", x=normal(1_000_003, 11))
add("drop-gaps", "x[~isnan(x)]", "x[~x.isnan()]", x=with_gaps(15_000_017))
add("repeat", "repeat(x, n)", "x.repeat_interleave(n)", None,
    x=normal(3_000_017), n=below(9, 3_000_017))
add("concatenate", "concatenate((a, b, c))", "torch.cat((a, b, c))",
    a=normal(30_000_001), b=normal(21_000_037), c=normal(9_000_011))
add("join-columns", "concatenate((a, b), axis=1)", "torch.cat((a, b), 1)",
    a=normal(200_003, 67), b=normal(200_003, 29))
add("stack-points", "stack((x, y, z), axis=-1)", "torch.stack((x, y, z), -1)",
    x=normal(4_000_037), y=normal(4_000_037), z=normal(4_000_037))
add("bucket", "searchsorted(edges, x)", "torch.searchsorted(edges, x)",
    edges=Array("sorted", (1001,), "float32"), x=normal(7_000_003))
add("isin", "isin(k, wanted)", "torch.isin(k, wanted)",
    k=below(1_000_003, 4_000_037), wanted=below(1_000_003, 5003))
add("sort", "sort(x)", "x.sort().values", x=normal(10_000_019))
add("argsort", "argsort(x)", "x.argsort(stable=True)", "argsort(x, kind='stable')",
    x=normal(6_000_011))
add("argsort-rows", "argsort(x, axis=1)", "x.argsort(dim=1, stable=True)",
    "argsort(x, axis=1, kind='stable')", x=normal(37, 150_001))
add("top-ten", "topk(x, 10)[0]", "x.topk(10).values", None, x=normal(509, 50_257))

# Series
add("running-totals", "cumsum(x, axis=0)", "x.cumsum(0)", x=uniform(20_011, 503, dtype="float64"))
add("drawdown", "max(1 - p / maximum.accumulate(p, axis=1), axis=1)",
    "(1 - p / p.cummax(1).values).amax(1)", None, p=uniform(3001, 2521))
add("moving-average", "c = cumsum(x); (c[20:] - c[:-20]) / 20",
    "c = x.cumsum(0); (c[20:] - c[:-20]) / 20", x=normal(8_000_009, dtype="float64"))
add("volatility", "std(diff(log(1 + p), axis=0), axis=0)",
    "(1 + p).log().diff(dim=0).std(0, correction=0)", p=uniform(2521, 3001))
add("lagged-product", "dot(x[:-7], x[7:])", "x[:-7] @ x[7:]", x=uniform(40_000_003))
add("path-length", "sum(abs(x[1:] - x[:-1]))", "x.diff().abs().sum()", x=normal(25_000_009))

# Geometry and linear algebra
add("trace-of-product", "sum(a * b.T)", "(a * b.T).sum()",
    a=uniform(5003, 4099), b=uniform(4099, 5003))
add("asymmetry", "max(abs(a - a.T))", "(a - a.T).abs().max()", a=normal(4507, 4507))
add("diagonal-of-product", "einsum('ij,ji->i', a, b)", "(a * b.T).sum(1)",
    a=normal(9001, 1531), b=normal(1531, 9001))
add("symmetrise", "(a + a.T) / 2", a=normal(3511, 3511))
add("distances-3d", "sqrt(sum((a[:, None] - b)**2, axis=-1))", "torch.cdist(a, b)",
    a=normal(4001, 3), b=normal(3001, 3))
add("distances", "sqrt(sum((a[:, None] - b)**2, axis=-1))", "torch.cdist(a, b)",
    a=normal(2003, 67), b=normal(1501, 67))
add("manhattan", "sum(abs(a[:, None] - b), axis=-1)", "torch.cdist(a, b, 1)",
    a=normal(1009, 131), b=normal(907, 131))
add("nearest-centre", "argmin(sum((x[:, None] - c)**2, axis=-1), axis=1)",
    "torch.cdist(x, c).argmin(1)", x=normal(60_013, 50), c=normal(101, 50), has_near_ties=True)
add("kernel-density", "mean(exp(-0.5 * (grid[:, None] - x)**2), axis=1)",
    "(-0.5 * (grid[:, None] - x)**2).exp().mean(1)", grid=normal(1001), x=normal(30_011))
add("gravity", "d = p - p[:, None]; sum(d * (sum(d*d, axis=-1, keepdims=True) + 0.01)**-1.5, 1)",
    "d = p - p[:, None]; (d * ((d*d).sum(-1, keepdim=True) + 0.01)**-1.5).sum(1)",
    p=normal(3001, 3))
add("cosine-search", "x @ q / (linalg.norm(x, axis=1) * linalg.norm(q))",
    "x @ q / (x.norm(dim=1) * q.norm())", x=normal(100_003, 384), q=normal(384))
add("matrix-vector", "a @ v", a=normal(7001, 5003), v=normal(5003))
add("rotate-points", "p @ r.T + t", "torch.addmm(t, p, r.T)",
    p=normal(3_000_017, 3), r=normal(3, 3), t=normal(3))
add("tiny-products", "a @ b", a=normal(500_009, 3, 3), b=normal(500_009, 3, 3))
add("gram", "x.T @ x", x=normal(1_000_003, 13))
add("project", "x @ w", x=normal(500_009, 50), w=normal(50, 7))
add("odd-product", "a @ b", a=normal(1501, 1203), b=normal(1203, 1999))
add("odd-half-product", "a @ b",
    a=normal(3001, 1203, dtype="float16"), b=normal(1203, 2501, dtype="float16"))
add("count-paths", "a @ a", None, a=below(2, 1003, 1003, dtype="int32"))
add("rank-one-update", "a - 0.5 * outer(u, v)", "torch.addr(a, u, v, alpha=-0.5)",
    a=normal(5003, 3001), u=normal(5003), v=normal(3001))

# Machine learning
add("softmax", "e = exp(x - max(x, axis=1, keepdims=True)); e / sum(e, axis=1, keepdims=True)",
    "x.softmax(1)", x=normal(20_011, 1001))
add("cross-entropy",
    "m = max(x, axis=1); "
    "mean(log(sum(exp(x - m[:, None]), axis=1)) + m - x[arange(len(x)), y])",
    "F.cross_entropy(x, y)", x=normal(1021, 32_003), y=below(32_003, 1021))
add("layer-norm",
    "(x - mean(x, axis=-1, keepdims=True)) / sqrt(var(x, axis=-1, keepdims=True) + 1e-5) * w + b",
    "F.layer_norm(x, w.shape, w, b)", x=normal(29, 397, 768, dtype="float16"),
    w=normal(768, dtype="float16"), b=normal(768, dtype="float16"))
add("batch-norm",
    "m = mean(x, axis=(0, 2, 3), keepdims=True); "
    "(x - m) / sqrt(var(x, axis=(0, 2, 3), keepdims=True) + 1e-5)",
    "F.batch_norm(x, None, None, training=True)", x=normal(50, 96, 55, 55))
add("dense-layer", "maximum(x @ w.T + b, 0)", "F.linear(x, w, b).relu_()",
    x=normal(6007, 784, dtype="float16"), w=normal(1000, 784, dtype="float16"),
    b=normal(1000, dtype="float16"))
add("swiglu", "g = x[:, :x.shape[1] // 2]; g / (1 + exp(-g)) * x[:, x.shape[1] // 2:]",
    "g, u = x.chunk(2, 1); F.silu(g) * u", x=normal(3001, 5504, dtype="float16"))
add("rotary", "a = x[..., ::2]; b = x[..., 1::2]; "
    "stack((a * cos(t) - b * sin(t), a * sin(t) + b * cos(t)), axis=-1)",
    "torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (-1, 2))) * torch.polar(t**0, t))",
    x=normal(7, 12, 1501, Fixed(64)), t=normal(1501, Fixed(32)))
add("decode", "scaled_dot_product_attention(q, k, v)", "F.scaled_dot_product_attention(q, k, v)",
    None, q=normal(3, 12, 1, Fixed(128), dtype="float16"),
    k=normal(3, 12, 9001, Fixed(128), dtype="float16"),
    v=normal(3, 12, 9001, Fixed(128), dtype="float16"))
add("attention", "scaled_dot_product_attention(q, k, v)", "F.scaled_dot_product_attention(q, k, v)",
    None, q=normal(37, 12, 197, Fixed(64)), k=normal(37, 12, 197, Fixed(64)),
    v=normal(37, 12, 197, Fixed(64)))
add("embedding-bag", "mean(table[ids], axis=1)", "F.embedding_bag(ids, table)",
    table=normal(100_003, 300), ids=below(100_003, 4099, 23))
add("mean-pooling", "m = (mask > 0.25)[..., None]; sum(x * m, axis=1) / sum(m, axis=1)",
    "m = (mask > 0.25)[..., None]; (x * m).sum(1) / m.sum(1)",
    x=normal(250, 173, 384), mask=uniform(250, 173))
add("accuracy", "mean(argmax(x, axis=1) == y)", "(x.argmax(1) == y).double().mean()",
    x=normal(1_000_003, 10), y=below(10, 1_000_003))
add("one-hot", "(y[:, None] == arange(37)).astype(float32)", "F.one_hot(y, 37).float()",
    y=below(Fixed(37), 300_007))
add("logistic-gradient", "x.T @ (1 / (1 + exp(-(x @ w))) - y) / len(x)",
    "x.T @ ((x @ w).sigmoid() - y) / len(x)",
    x=normal(200_003, 123), w=normal(123), y=uniform(200_003))
add("log-loss", "-mean(y * log(p) + (1 - y) * log1p(-p))", "F.binary_cross_entropy(p, y)",
    p=uniform(100_003), y=uniform(100_003))
add("adam", "m1 = 0.9 * m + 0.1 * g; v1 = 0.99 * v + 0.01 * g * g; "
    "w1 = w - 0.001 * m1 / (sqrt(v1) + 1e-8); w1, m1, v1",
    "m1 = m.lerp(g, 0.1); v1 = (0.99 * v).addcmul_(g, g, value=0.01); "
    "w1 = w.addcdiv(m1, v1.sqrt().add_(1e-8), value=-0.001); w1, m1, v1",
    w=normal(7_000_003), g=normal(7_000_003), m=normal(7_000_003), v=uniform(7_000_003))
add("clip-gradient", "g * minimum(1, 1 / linalg.norm(g))", "g * (1 / g.norm()).clamp(max=1)",
    g=normal(1_300_021))
add("quantise", "rint(x * (127 / max(abs(x), axis=1, keepdims=True))).astype(int8)",
    "(x * (127 / x.abs().amax(1, keepdim=True))).round().to(torch.int8)",
    x=normal(4099, 3001), has_near_ties=True)
add("box-overlaps",
    "prod(maximum(minimum(a[:, None, 2:], b[:, 2:]) - maximum(a[:, None, :2], b[:, :2]), 0), -1)",
    "(a[:, None, 2:].minimum(b[:, 2:]) - a[:, None, :2].maximum(b[:, :2])).clamp(min=0).prod(-1)",
    a=uniform(3001, 4), b=uniform(1201, 4))

# Images and simulation
add("channel-std", "std(x, axis=(0, 1, 2))", "x.std((0, 1, 2), correction=0)",
    x=uniform(61, 223, 223, 3))
add("grey", "sum(x * w, axis=-1)", "(x * w).sum(-1)", x=pixels(2160, 3838, 3), w=uniform(3))
add("to-tensor", "(x.transpose(0, 3, 1, 2).astype(float32) / 255 - 0.45) / 0.225",
    "(x.permute(0, 3, 1, 2) / 255 - 0.45) / 0.225", x=pixels(50, 299, 299, 3))
add("shrink", "mean(x.reshape(len(x), -1, 2, x.shape[2] // 2, 2), axis=(2, 4))",
    "F.avg_pool2d(x, 2)", x=normal(13, 1080, 1400))
add("enlarge", "repeat(repeat(x, 2, axis=1), 2, axis=2)",
    "F.interpolate(x[None], scale_factor=2)[0]", x=normal(3, 1079, 1441))
add("reflect", "pad(x, ((0, 0), (3, 3), (3, 3)), mode='reflect')",
    "F.pad(x, (3, 3, 3, 3), 'reflect')", x=normal(45, 501, 753))
add("total-variation", "sum(abs(diff(x, axis=0))) + sum(abs(diff(x, axis=1)))",
    "x.diff(dim=0).abs().sum() + x.diff(dim=1).abs().sum()", x=uniform(3001, 4003))
add("convolution", "maximum(conv2d(x, w, padding=1), 0)", "F.conv2d(x, w, padding=1).relu_()", None,
    x=normal(30, 48, 57, 75, dtype="float16"), w=normal(96, 48, 3, 3, dtype="float16"))
add("laplacian", "u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]",
    u=normal(2501, 3001, dtype="float64"))
add("life", "r = x + roll(x, 1, 0) + roll(x, -1, 0); n = r + roll(r, 1, 1) + roll(r, -1, 1); "
    "(n == 3) | (n == 4) & (x == 1)",
    "r = x + x.roll(1, 0) + x.roll(-1, 0); n = r + r.roll(1, 1) + r.roll(-1, 1); "
    "(n == 3) | (n == 4) & (x == 1)", x=below(2, 3001, 3001, dtype="uint8"))
ANGLES = uniform(2_000_003, dtype="float64")
add("haversine", "arcsin(sqrt(sin((a - c) / 2)**2 + cos(a) * cos(c) * sin((b - d) / 2)**2))",
    "(((a - c) / 2).sin()**2 + a.cos() * c.cos() * ((b - d) / 2).sin()**2).sqrt().asin()",
    a=ANGLES, b=ANGLES, c=ANGLES, d=ANGLES)
add("decibels", "20 * log10(abs(z))", "20 * z.abs().log10()",
    z=normal(513, 9001, dtype="complex64"))
