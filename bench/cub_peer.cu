// CUB's side of bench/cub.py. Reads lines of "CASE DTYPE ELEMENTS SHIFT SAMPLES" and answers each
// with a line of JSON. Its data, timing method and checksum are those of `kiln bench`.
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_transform.cuh>
#include <cuda/functional>
#include <cuda/std/complex>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <iostream>
#include <string>
#include <tuple>
#include <vector>

using complex64 = cuda::std::complex<float>;

static void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        std::fprintf(stderr, "cub_peer: %s\n", cudaGetErrorString(error));
        std::exit(1);
    }
}

template <class T> __global__ void fill(T *values, uint64_t count, uint64_t array)
{
    for (uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count;
         i += gridDim.x * blockDim.x) {
        uint64_t z = ((array << 48) + i + 1) * 0x9e3779b97f4a7c15;
        z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
        z = (z ^ z >> 27) * 0x94d049bb133111eb;
        z ^= z >> 31;
        values[i] = std::is_integral_v<T> ? T(z) : T(double(z >> 11) * 0x1p-53);
    }
}

template <class Word>
__global__ void add_checksum(const Word *y, const Word *w, uint64_t count, unsigned long long *sum)
{
    unsigned long long own = 0;
    for (uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        own += uint64_t(y[i]) * (uint64_t(w[i]) | 1);
    atomicAdd(sum, own);
}

template <class T> __global__ void add_up(const T *y, uint64_t count, double *sum)
{
    double own = 0;
    for (uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        own += y[i];
    atomicAdd(sum, own);
}

template <class T, class Op, class... In>
__global__ void plain_transform(T *to, int64_t count, Op op, In... from)
{
    for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        to[i] = op(from[i]...);
}

__global__ void hold(const volatile int *released)
{
    while (!*released) {
    }
}

struct Request {
    std::string name, dtype;
    int64_t elements, shift;
    size_t samples;
};

struct Rig {
    static constexpr size_t temporary_bytes = 1 << 24;
    char *arrays[4] = {};
    size_t capacity = 0;
    void *filler, *temporary;
    int l2_bytes;
    volatile int *released;
    cudaStream_t stream;
    cudaEvent_t start, end;

    Rig()
    {
        check(cudaDeviceGetAttribute(&l2_bytes, cudaDevAttrL2CacheSize, 0));
        check(cudaMalloc(&filler, l2_bytes));
        check(cudaMalloc(&temporary, temporary_bytes));
        check(cudaHostAlloc((void **)&released, sizeof *released, cudaHostAllocMapped));
        check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        check(cudaEventCreate(&start));
        check(cudaEventCreate(&end));
    }

    template <class T> void load(const Request &request)
    {
        using Value =
            std::conditional_t<std::is_same_v<T, complex64>, float,
                               std::conditional_t<std::is_floating_point_v<T>, T, uint64_t>>;
        size_t bytes = (request.elements + request.shift) * sizeof(T) + 1024;
        for (int i = 0; i < 4; i++) {
            if (bytes > capacity) {
                check(cudaFree(arrays[i]));
                check(cudaMalloc(&arrays[i], bytes));
            }
            fill<<<1024, 256, 0, stream>>>((Value *)arrays[i], bytes / sizeof(Value), i);
        }
        capacity = std::max(capacity, bytes);
        check(cudaStreamSynchronize(stream));
    }

    // The median, in microseconds.
    double time(const std::function<void()> &work, size_t count)
    {
        std::vector<double> samples;
        work(); // loads the kernels, which a held stream would not allow
        check(cudaStreamSynchronize(stream));
        while (samples.size() < count) {
            float ms;
            *released = 0;
            check(cudaMemsetAsync(filler, 0, l2_bytes, stream));
            hold<<<1, 1, 0, stream>>>(released);
            check(cudaEventRecord(start, stream));
            work();
            check(cudaEventRecord(end, stream));
            *released = 1;
            while (cudaStreamQuery(stream) == cudaErrorNotReady) {
            }
            check(cudaEventElapsedTime(&ms, start, end));
            samples.push_back(ms * 1e3);
        }
        std::sort(samples.begin(), samples.end());
        return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
    }

    template <class T> T read(const T *at)
    {
        T value;
        check(cudaMemcpyAsync(&value, at, sizeof value, cudaMemcpyDeviceToHost, stream));
        check(cudaStreamSynchronize(stream));
        return value;
    }

    template <class T> uint64_t checksum(const T *y, const T *w, int64_t count)
    {
        using Word = std::tuple_element_t<sizeof(T) < 8 ? sizeof(T) / 2 : 3,
                                          std::tuple<uint8_t, uint16_t, uint32_t, uint64_t>>;
        auto *sum = static_cast<unsigned long long *>(temporary);
        check(cudaMemsetAsync(sum, 0, sizeof *sum, stream));
        add_checksum<<<1024, 256, 0, stream>>>((const Word *)y, (const Word *)w,
                                               count * (sizeof(T) / sizeof(Word)), sum);
        return read(sum);
    }

    template <class T> double total(const T *y, int64_t count)
    {
        auto *sum = static_cast<double *>(temporary);
        check(cudaMemsetAsync(sum, 0, sizeof *sum, stream));
        add_up<<<1024, 256, 0, stream>>>(y, count, sum);
        return read(sum);
    }
};

template <class T> static std::string quoted(T value)
{
    char text[80];
    if constexpr (std::is_same_v<T, complex64>) {
        std::snprintf(text, sizeof text, "\"%.9g%+.9gj\"", value.real(), value.imag());
    } else if constexpr (std::is_floating_point_v<T>) {
        std::snprintf(text, sizeof text, "\"%.17g\"", value);
    } else {
        unsigned __int128 magnitude = __int128(value) < 0 ? -(unsigned __int128)value : value;
        std::snprintf(text, sizeof text, "\"%s0x%016lx%016lx\"", __int128(value) < 0 ? "-" : "",
                      uint64_t(magnitude >> 64), uint64_t(magnitude));
    }
    return text;
}

template <class T> struct Case {
    Rig &rig;
    const Request &request;
    T *a, *b, *c, *out;
    bool plain = false; // transforms by a plain loop, as a reference for both sides

    template <class Offset, class Op, class... In>
    void transform(T *to, Offset n, Op op, In... from)
    {
        if (plain)
            return plain_transform<<<1024, 256, 0, rig.stream>>>(to, n, op, from...);
        check(cub::DeviceTransform::Transform(cuda::std::make_tuple(from...), to, n,
                                              cuda::proclaim_copyable_arguments(op), rig.stream));
    }

    template <class Offset> void run(Offset n)
    {
        const std::string &name = request.name;
        size_t bytes = Rig::temporary_bytes;
        void *temporary = rig.temporary;
        if (name == "sum" || name == "minmaxsum")
            check(cub::DeviceReduce::Sum(temporary, bytes, a, out, n, rig.stream));
        if constexpr (!std::is_same_v<T, complex64>) {
            if (name == "min" || name == "minmaxsum")
                check(cub::DeviceReduce::Min(temporary, bytes, a, out + 1, n, rig.stream));
            if (name == "argmin")
                check(cub::DeviceReduce::ArgMin(temporary, bytes, a, out, index(), n, rig.stream));
        }
        if constexpr (std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8)) {
            if (name == "cumsum")
                check(cub::DeviceScan::InclusiveSum(temporary, bytes, a, out, n, rig.stream));
        }
        if constexpr (std::is_same_v<T, float>) {
            if (name == "minmaxsum")
                check(cub::DeviceReduce::Max(temporary, bytes, a, out + 2, n, rig.stream));
        }
        if constexpr (!std::is_same_v<T, complex64> && !std::is_same_v<T, int32_t> &&
                      !std::is_same_v<T, int64_t>)
            run_transform(n, T(-2));
    }

    template <class Offset> void run_transform(Offset n, T s)
    {
        const std::string &name = request.name;
        if (name == "mul")
            transform(
                out, n, [s] __device__(T z) -> T { return s * z; }, c);
        if (name == "add")
            transform(
                out, n, [] __device__(T x, T y) -> T { return x + y; }, a, b);
        if (name == "triad")
            transform(
                out, n, [s] __device__(T y, T z) -> T { return y + s * z; }, b, c);
        if (name == "nstream")
            transform(
                a, n, [s] __device__(T x, T y, T z) -> T { return x + y + s * z; }, a, b, c);
    }

    int64_t *index()
    {
        return reinterpret_cast<int64_t *>(rig.arrays[3] + 512);
    }

    std::string results()
    {
        const std::string &name = request.name;
        if (name == "sum" || name == "min")
            return quoted(rig.read(out + (name == "min")));
        if (name == "argmin")
            return quoted(rig.read(index()));
        if (name == "minmaxsum")
            return quoted(rig.read(out + 1)) + ", " + quoted(rig.read(out + 2)) + ", " +
                   quoted(rig.read(out));
        if constexpr (std::is_floating_point_v<T>) {
            if (name == "cumsum")
                return quoted(rig.total(out, request.elements));
        }
        return quoted(rig.checksum(name == "nstream" ? a : out, b, request.elements));
    }
};

template <class T> static void answer(Rig &rig, const Request &request)
{
    rig.load<T>(request);
    auto array = [&](int i) { return reinterpret_cast<T *>(rig.arrays[i]) + request.shift; };
    Case<T> work = {rig, request, array(0), array(1), array(2), array(3)};

    double wide = rig.time([&] { work.run(request.elements); }, request.samples), narrow = wide;
    if (request.elements <= INT32_MAX)
        narrow = rig.time([&] { work.run(int32_t(request.elements)); }, request.samples);
    std::string results[2];
    for (bool plain : {false, true}) {
        rig.load<T>(request);
        work.plain = plain;
        work.run(request.elements);
        results[plain] = work.results();
    }
    std::printf("{\"median_us\": [%.4f, %.4f], \"results\": [%s], \"expected\": [%s]}\n", narrow,
                wide, results[0].c_str(), results[1].c_str());
}

int main()
{
    const std::pair<const char *, void (*)(Rig &, const Request &)> dtypes[] = {
        {"int8", answer<int8_t>},    {"int16", answer<int16_t>},       {"int32", answer<int32_t>},
        {"int64", answer<int64_t>},  {"int128", answer<__int128>},     {"float32", answer<float>},
        {"float64", answer<double>}, {"complex64", answer<complex64>},
    };
    Rig rig;
    std::printf("{\"cccl\": \"%d.%d.%d\"}\n", CCCL_MAJOR_VERSION, CCCL_MINOR_VERSION,
                CCCL_PATCH_VERSION);
    std::fflush(stdout);

    for (Request r; std::cin >> r.name >> r.dtype >> r.elements >> r.shift >> r.samples;) {
        auto dtype = std::find_if(std::begin(dtypes), std::end(dtypes),
                                  [&](const auto &entry) { return r.dtype == entry.first; });
        if (dtype == std::end(dtypes)) {
            std::fprintf(stderr, "cub_peer: no such dtype\n");
            return 1;
        }
        dtype->second(rig, r);
        std::fflush(stdout);
    }
}
