#include "daemon/lang/missing_names.h"

#include <stdio.h>

/* Only unknown names are looked up, so one that the language gains may stay. */
static const char in_numpy[] =
    "False_ ScalarType True_ append apply_along_axis apply_over_axes argpartition argwhere "
    "array2string array_equal array_equiv array_repr array_split array_str asanyarray "
    "asarray_chkfinite ascontiguousarray asfortranarray asmatrix atleast_1d atleast_2d atleast_3d "
    "average bartlett base_repr binary_repr bitwise_count blackman block bmat broadcast "
    "broadcast_arrays broadcast_shapes busday_count busday_offset busdaycalendar byte bytes_ c_ "
    "can_cast char character choose clongdouble column_stack common_type complex256 "
    "complexfloating compress concat concatenate convolve copyto core corrcoef correlate cov "
    "cross ctypeslib cumprod cumulative_prod cumulative_sum datetime64 datetime_as_string "
    "datetime_data delete diag diag_indices diag_indices_from diagflat diagonal diff digitize dot "
    "dsplit dstack dtype dtypes ediff1d einsum einsum_path emath empty empty_like errstate "
    "exceptions extract eye f2py fft fill_diagonal finfo flatiter flatnonzero flexible fliplr "
    "flipud float128 floating format_float_positional format_float_scientific from_dlpack "
    "frombuffer fromfile fromfunction fromiter frompyfunc fromregex fromstring full generic "
    "genfromtxt geomspace get_include get_printoptions getbufsize geterr geterrcall gradient "
    "hamming hanning histogram2d histogram_bin_edges histogramdd hsplit hstack i0 identity iinfo "
    "in1d index_exp indices inexact info inner insert integer interp intersect1d is_busday "
    "iscomplexobj isdtype isfortran isin isnat isrealobj isscalar issubdtype iterable ix_ kaiser "
    "kron lexsort lib linalg linspace little_endian load loadtxt logspace longdouble longlong ma "
    "mask_indices matrix matvec may_share_memory median memmap meshgrid mgrid min_scalar_type "
    "mintypecode modf nancumprod nancumsum nanmedian nanpercentile nanquantile ndarray "
    "ndenumerate ndindex nditer nested_iters nonzero number object_ ogrid ones outer packbits pad "
    "partition percentile piecewise place poly poly1d polyadd polyder polydiv polyfit polyint "
    "polymul polynomial polysub polyval printoptions promote_types put putmask "
    "quantile r_ random ravel_multi_index real_if_close rec recarray record resize result_type "
    "roll rollaxis roots rot90 row_stack s_ save savetxt savez savez_compressed sctypeDict "
    "searchsorted select set_printoptions setbufsize setdiff1d seterr seterrcall setxor1d "
    "shares_memory short show_config show_runtime signedinteger sort_complex spacing split str_ "
    "strings tensordot test testing tile timedelta64 trace trapezoid trapz "
    "tri tril tril_indices tril_indices_from trim_zeros triu triu_indices triu_indices_from "
    "typecodes typename typing ubyte ufunc ulonglong union1d unique unique_all unique_counts "
    "unique_inverse unique_values unpackbits unravel_index unsignedinteger unstack unwrap ushort "
    "vander vdot vecdot vecmat vectorize void vsplit vstack zeros "
    /* numpy.linalg and numpy.fft */
    "cholesky cond det eig eigh eigvals eigvalsh fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn "
    "ifftshift ihfft inv irfft irfft2 irfftn lstsq matrix_norm matrix_power matrix_rank multi_dot "
    "norm pinv qr rfft rfft2 rfftfreq rfftn slogdet solve svd svdvals tensorinv tensorsolve "
    "vector_norm";

static const char on_arrays[] =
    "base byteswap ctypes data device dump dumps fill flags flat getfield item itemsize nbytes "
    "setfield setflags strides to_device tobytes tofile tolist view";

/* Of these two, only names that are near one of another meaning. */
static const char in_pytorch[] =
    "addmm addmv addr avg_pool1d avg_pool2d avg_pool3d cummax cummin erfcx expit hardtanh le logit "
    "logsumexp lp_pool2d max_pool1d max_pool3d max_unpool2d mode std_mean sub unflatten "
    "unsqueeze var_mean xlogy";
static const char in_scipy[] = "exp10 sem";

static bool explain(struct suggestion *suggestion, const char *names, const char *library)
{
    bool has_it = word_list_find(names, suggestion->unknown) >= 0;
    if (has_it)
        (void)snprintf(suggestion->text, sizeof suggestion->text, "; %s has it, but Kiln does not",
                       library);
    return has_it;
}

bool suggestion_explain_missing(struct suggestion *suggestion)
{
    if (word_list_find("cholesky inv solve norm matrix_norm vector_norm", suggestion->unknown) >=
        0) {
        (void)snprintf(suggestion->text, sizeof suggestion->text, "; write linalg.%.*s",
                       WORD_ARGS(suggestion->unknown));
        return true;
    }
    return explain(suggestion, in_numpy, "NumPy") || explain(suggestion, in_pytorch, "PyTorch") ||
           explain(suggestion, in_scipy, "SciPy");
}

bool suggestion_explain_missing_attribute(struct suggestion *suggestion)
{
    return explain(suggestion, on_arrays, "NumPy") || suggestion_explain_missing(suggestion);
}
