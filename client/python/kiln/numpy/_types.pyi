"""The types of kiln.numpy's names. Those that run in NumPy on a copy have none."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, SupportsIndex, overload

import numpy as _np
from numpy import bool_ as bool_
from numpy import complex64 as complex64
from numpy import complex128 as complex128
from numpy import dtype as dtype
from numpy import e as e
from numpy import euler_gamma as euler_gamma
from numpy import float16 as float16
from numpy import float32 as float32
from numpy import float64 as float64
from numpy import inf as inf
from numpy import int8 as int8
from numpy import int16 as int16
from numpy import int32 as int32
from numpy import int64 as int64
from numpy import intp as intp
from numpy import isdtype as isdtype
from numpy import nan as nan
from numpy import newaxis as newaxis
from numpy import pi as pi
from numpy import uint8 as uint8
from numpy import uint16 as uint16
from numpy import uint32 as uint32
from numpy import uint64 as uint64
from numpy.typing import ArrayLike, DTypeLike

from ._array import ndarray
from ._elementwise import ufunc
from ._functions import flatnonzero as flatnonzero
from ._functions import unique_all as unique_all
from ._functions import unique_counts as unique_counts
from ._functions import unique_inverse as unique_inverse
from ._making import array as array
from ._making import asarray as asarray
from ._making import ascontiguousarray as ascontiguousarray
from ._making import asfortranarray as asfortranarray
from ._making import astype as astype
from ._making import copy as copy
from ._making import from_dlpack as from_dlpack
from ._making import full as full
from ._making import full_like as full_like
from ._viewing import imag as imag
from ._viewing import ravel as ravel
from ._viewing import real as real
from ._viewing import reshape as reshape

class _AlongAxis(Protocol):
    def __call__(
        self, a: ArrayLike, /, axis: int | tuple[int, ...] | None = ..., *args: Any, **kwargs: Any
    ) -> ndarray: ...

class _OfShape(Protocol):
    def __call__(
        self,
        shape: SupportsIndex | Sequence[SupportsIndex],
        dtype: DTypeLike | None = None,
        order: str = "C",
        *,
        device: str | None = None,
    ) -> ndarray: ...

_ufunc: ufunc
_along_axis: _AlongAxis
_of_shape: _OfShape
_gives_array: Callable[..., ndarray]
_gives_list: Callable[..., list[ndarray]]
_gives_tuple: Callable[..., tuple[ndarray, ...]]
_gives_bool: Callable[..., bool]
_gives_int: Callable[..., int]
_gives_str: Callable[..., str]
_gives_none: Callable[..., None]

abs = absolute = acos = acosh = add = arccos = arccosh = arcsin = arcsinh = arctan = _ufunc
arctan2 = arctanh = asin = asinh = atan = atan2 = atanh = bitwise_and = bitwise_invert = _ufunc
bitwise_left_shift = bitwise_not = bitwise_or = bitwise_right_shift = bitwise_xor = cbrt = _ufunc
ceil = conj = conjugate = copysign = cos = cosh = deg2rad = degrees = divide = equal = exp = _ufunc
exp2 = expm1 = fabs = float_power = floor = floor_divide = fmax = fmin = fmod = gcd = _ufunc
greater = greater_equal = heaviside = hypot = invert = isfinite = isinf = isnan = lcm = _ufunc
ldexp = left_shift = less = less_equal = log = log10 = log1p = log2 = logaddexp = _ufunc
logaddexp2 = logical_and = logical_not = logical_or = logical_xor = maximum = minimum = mod = _ufunc
multiply = negative = nextafter = not_equal = positive = pow = power = rad2deg = radians = _ufunc
reciprocal = remainder = right_shift = rint = sign = signbit = sin = sinh = sqrt = square = _ufunc
subtract = tan = tanh = true_divide = trunc = _ufunc
all = amax = amin = any = argmax = argmin = argsort = count_nonzero = cumprod = cumsum = _along_axis
cumulative_prod = cumulative_sum = flip = max = mean = median = min = nanargmax = _along_axis
nanargmin = nanmax = nanmean = nanmin = nanprod = nanstd = nansum = nanvar = prod = _along_axis
ptp = sort = squeeze = std = sum = var = _along_axis
empty = ones = zeros = _of_shape
array_split = dsplit = hsplit = split = vsplit = _gives_list
broadcast_arrays = divmod = histogram = ix_ = meshgrid = nonzero = unstack = _gives_tuple
allclose = array_equal = can_cast = iscomplexobj = isrealobj = isscalar = _gives_bool
isfortran = iterable = may_share_memory = shares_memory = _gives_bool
ndim = size = _gives_int
array2string = array_repr = array_str = _gives_str
copyto = fill_diagonal = put_along_axis = _gives_none
save = savetxt = savez = savez_compressed = _gives_none
angle = append = arange = argwhere = around = asanyarray = atleast_1d = atleast_2d = _gives_array
atleast_3d = bincount = broadcast_to = clip = column_stack = concat = concatenate = _gives_array
cov = diag = diagonal = diff = dot = einsum = empty_like = expand_dims = eye = fix = _gives_array
fliplr = flipud = hstack = identity = inner = isclose = iscomplex = isin = isneginf = _gives_array
isposinf = isreal = linspace = matmul = matrix_transpose = moveaxis = nan_to_num = _gives_array
ones_like = outer = pad = percentile = permute_dims = quantile = repeat = roll = _gives_array
rollaxis = rot90 = round = searchsorted = sinc = stack = swapaxes = take = _gives_array
take_along_axis = tensordot = tile = trace = transpose = tril = triu = unique_values = _gives_array
vdot = vecdot = vstack = zeros_like = _gives_array
average = compress = corrcoef = cross = delete = digitize = dstack = interp = _gives_array
polyval = select = trapezoid = _gives_array
frombuffer: Callable[..., Any]
gradient: Callable[..., Any]
unravel_index: Callable[..., tuple[Any, ...]]

def finfo(dtype: DTypeLike | ndarray, /) -> _np.finfo[Any]: ...
def iinfo(dtype: DTypeLike | ndarray, /) -> _np.iinfo[Any]: ...
def result_type(*arrays_and_dtypes: ArrayLike | DTypeLike) -> dtype[Any]: ...
def shape(a: ArrayLike) -> tuple[int, ...]: ...
@overload
def unique(ar: ArrayLike, *, axis: int | None = None, equal_nan: bool = True) -> ndarray: ...
@overload
def unique(ar: ArrayLike, *flags: bool, **options: Any) -> Any: ...
@overload
def where(condition: ArrayLike, /) -> tuple[ndarray, ...]: ...
@overload
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, /) -> ndarray: ...
