// Kiln beside CUB, by the wall clock of waited calls on device arrays. waited_cub.py builds and
// runs it. usage: waited_cub [GROUP [ELEMENTS...]], where GROUP may be "all"
#include <kiln.h>

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cub/device/device_select.cuh>
#include <cub/device/device_transform.cuh>
#include <cuda/functional>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/zip_iterator.h>
#include <thrust/zip_function.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <random>
#include <string>
#include <vector>

namespace
{

// The sides take turns, a round each. A round begins with untimed calls, which bear the cost of
// the GPU's switch between the two contexts.
constexpr int ROUNDS = 3, WARM_CALLS = 20, LEAST_CALLS = 3;
constexpr double WARM_US = 5e3, ROUND_US = 10e3;

kiln_connection *connection;
kiln_stream *stream;
cudaStream_t cub_stream;
std::vector<double> ratios; // of the group in hand

void require(bool holds, const std::string &complaint)
{
    if (holds)
        return;
    fprintf(stderr, "waited_cub: %s\n", complaint.c_str());
    exit(EXIT_FAILURE);
}

void check(cudaError_t error)
{
    if (error != cudaSuccess)
        require(false, cudaGetErrorString(error));
}

void check(kiln_status status)
{
    if (status != KILN_OK)
        require(false, kiln_error(connection));
}

template <class T> constexpr kiln_dtype dtype_of = KILN_NO_DTYPE;
template <> constexpr kiln_dtype dtype_of<float> = KILN_FLOAT32;
template <> constexpr kiln_dtype dtype_of<double> = KILN_FLOAT64;
template <> constexpr kiln_dtype dtype_of<uint8_t> = KILN_UINT8;
template <> constexpr kiln_dtype dtype_of<int16_t> = KILN_INT16;
template <> constexpr kiln_dtype dtype_of<int32_t> = KILN_INT32;
template <> constexpr kiln_dtype dtype_of<int64_t> = KILN_INT64;

// A vector on the device, twice over: Kiln's `buffer`, and CUB's `data`.
template <class T> struct Twins {
    const size_t size;
    kiln_buffer *buffer;
    T *data;

    explicit Twins(size_t count) : size(count)
    {
        check(kiln_buffer_create(connection, KILN_ON_DEVICE, size * sizeof(T), &buffer));
        check(cudaMalloc(&data, size * sizeof(T)));
    }

    explicit Twins(const std::vector<T> &values) : Twins(values.size())
    {
        check(kiln_write(stream, buffer, 0, values.data(), size * sizeof(T)));
        check(cudaMemcpy(data, values.data(), size * sizeof(T), cudaMemcpyHostToDevice));
        check(cudaDeviceSynchronize());
    }

    Twins(const Twins &) = delete;

    ~Twins()
    {
        check(cudaFree(data));
        kiln_buffer_release(buffer);
    }

    kiln_arg named(const char *name) const
    {
        return kiln_vector(name, buffer, dtype_of<T>, int64_t(size));
    }

    // Ends the program unless `count` elements agree, to a relative `tolerance`.
    void compare(size_t count, double tolerance = 0, size_t first = 0) const
    {
        std::vector<T> ours(count), theirs(count);
        check(kiln_read(stream, buffer, first * sizeof(T), ours.data(), count * sizeof(T)));
        check(cudaMemcpy(theirs.data(), data + first, count * sizeof(T), cudaMemcpyDeviceToHost));
        for (size_t i = 0; i < count; i++) {
            double got = double(ours[i]), wanted = double(theirs[i]);
            if (!(std::abs(got - wanted) <= tolerance * std::abs(wanted)))
                require(false, "element " + std::to_string(first + i) + " is " +
                                   std::to_string(got) + " from Kiln, and " +
                                   std::to_string(wanted) + " from CUB");
        }
    }

    // The same for stretches from end to end, as reading a large array would outlast its race.
    void compare_stretches(double tolerance) const
    {
        constexpr size_t GAPS = 16;
        const size_t count = std::min<size_t>(size, 1 << 14);
        for (size_t i = 0; i <= GAPS; i++)
            compare(count, tolerance, (size - count) * i / GAPS);
    }
};

constexpr int64_t SCRAMBLING_PRIME = 16777213;

template <class T> __global__ void scramble(T *to, int64_t count, int64_t factor)
{
    for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count;
         i += gridDim.x * blockDim.x) {
        const int64_t code = i * factor % SCRAMBLING_PRIME + 1;
        to[i] = std::is_integral_v<T> ? T(code) : T(double(code) / SCRAMBLING_PRIME);
    }
}

// Each side fills its own copy, on the device. Floats are from 0 to 1.
template <class T> struct Scrambled : Twins<T> {
    Scrambled(size_t count, int64_t factor) : Twins<T>(count)
    {
        const std::string program = "code = arange(n) * factor % prime + 1\n" +
                                    std::string(kiln_dtype_name(dtype_of<T>)) +
                                    (std::is_integral_v<T> ? "(code)" : "(code / prime)");
        const kiln_arg out = this->named("out");
        const kiln_arg scalars[] = {kiln_int("n", int64_t(count)), kiln_int("factor", factor),
                                    kiln_int("prime", SCRAMBLING_PRIME)};
        check(kiln_run(stream, program.c_str(), scalars, std::size(scalars), &out, 1, nullptr));
        scramble<<<1024, 256>>>(this->data, int64_t(count), factor);
        check(cudaDeviceSynchronize());
    }
};

// From 0 up to 1.
std::vector<float> uniform_floats(size_t count)
{
    std::mt19937 engine(1);
    std::vector<float> values(count);
    for (float &value : values)
        value = float(engine() >> 8) * 0x1p-24F;
    return values;
}

double now_us(clockid_t clock = CLOCK_MONOTONIC)
{
    timespec now;
    clock_gettime(clock, &now);
    return double(now.tv_sec) * 1e6 + double(now.tv_nsec) * 1e-3;
}

// Adds to `times`, and gives the share of them that this thread spent on a core.
template <class Call> double time_round(std::vector<double> &times, Call call)
{
    double start = now_us();
    for (int i = 0; i < WARM_CALLS && now_us() < start + WARM_US; i++)
        call();
    const double cpu_start = now_us(CLOCK_THREAD_CPUTIME_ID);
    start = now_us();
    for (int i = 0; i < LEAST_CALLS || now_us() < start + ROUND_US; i++) {
        double before = now_us();
        call();
        times.push_back(now_us() - before);
    }
    return (now_us(CLOCK_THREAD_CPUTIME_ID) - cpu_start) / (now_us() - start);
}

double median(std::vector<double> values)
{
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

// Prints a row of the table.
template <class Ours, class Theirs>
void time_both(const std::string &name, size_t elements, Ours ours, Theirs theirs)
{
    ours();
    check(kiln_finish_compiling(stream, KILN_FOREVER));
    theirs();

    std::vector<double> kiln_us, cub_us;
    double cpu_share = 0;
    for (int round = 0; round < ROUNDS; round++) {
        cpu_share += time_round(kiln_us, ours) / ROUNDS;
        time_round(cub_us, theirs);
    }
    ratios.push_back(median(cub_us) / median(kiln_us));
    printf("%-40s %10zu %10.1f %10.1f %8.2f %9.0f%%\n", name.c_str(), elements, median(kiln_us),
           median(cub_us), ratios.back(), 100 * cpu_share);
    fflush(stdout);
}

// `launch(scratch, bytes)` calls CUB on cub_stream, in its two steps.
template <class Launch>
void race(const std::string &name, size_t elements, const char *program,
          const std::vector<kiln_arg> &inputs, const std::vector<kiln_arg> &outputs, Launch launch)
{
    void *scratch = nullptr;
    size_t bytes = 0;
    check(launch(scratch, bytes));
    check(cudaMalloc(&scratch, std::max<size_t>(bytes, 1)));
    auto ours = [&] {
        check(kiln_run(stream, program, inputs.data(), inputs.size(), outputs.data(),
                       outputs.size(), nullptr));
    };
    auto theirs = [&] {
        check(launch(scratch, bytes));
        check(cudaStreamSynchronize(cub_stream));
    };
    time_both(name, elements, ours, theirs);
    check(cudaFree(scratch));
}

template <class T> std::string title(const char *program)
{
    return std::string(program) + ", " + kiln_dtype_name(dtype_of<T>);
}

// The one or two inputs of `Op`, which a program calls a and b.
template <class T, class Op> struct Inputs {
    static constexpr bool is_unary = std::is_invocable_v<Op, T>;
    Scrambled<T> a, b;

    explicit Inputs(size_t elements) : a(elements, 10368889), b(is_unary ? 1 : elements, 6949351)
    {
    }

    std::vector<kiln_arg> named() const
    {
        return is_unary ? std::vector{a.named("a")} : std::vector{a.named("a"), b.named("b")};
    }

    auto pointers() const
    {
        if constexpr (is_unary)
            return cuda::std::make_tuple(a.data);
        else
            return cuda::std::make_tuple(a.data, b.data);
    }
};

template <class T, class Out = T, class Op>
void transform(size_t elements, const char *program, Op op)
{
    const Inputs<T, Op> inputs(elements);
    Twins<Out> out(elements);
    race(title<T>(program), elements, program, inputs.named(), {out.named("out")},
         [&](void *scratch, size_t &) {
             return !scratch ? cudaSuccess
                             : cub::DeviceTransform::Transform(
                                   inputs.pointers(), out.data, int(elements),
                                   cuda::proclaim_copyable_arguments(op), cub_stream);
         });
    out.compare_stretches(std::is_integral_v<Out> ? 0 : 1e-6);
}

// `kiln tune` uses none of these programs, nor those of reductions().
void transforms(size_t n)
{
    transform<float>(n, "sqrt(a*a + b*b)",
                     [] __host__ __device__(float a, float b) { return sqrtf(a * a + b * b); });
    transform<float>(n, "1 / (1 + exp(-a))",
                     [] __host__ __device__(float a) { return 1 / (1 + expf(-a)); });
    transform<double>(n, "where(a > b, a - b, b / 2)",
                      [] __host__ __device__(double a, double b) { return a > b ? a - b : b / 2; });
    transform<int32_t>(n, "clip(a, 1000, 9000000)", [] __host__ __device__(int32_t a) {
        return a < 1000 ? 1000 : a > 9000000 ? 9000000 : a;
    });
    transform<int16_t>(n, "(a ^ b) + (a >> 3)", [] __host__ __device__(int16_t a, int16_t b) {
        return int16_t((a ^ b) + (a >> 3));
    });
    transform<uint8_t, float>(n, "float32(a) * 0.25 + 1",
                              [] __host__ __device__(uint8_t a) { return a * 0.25F + 1; });
}

// A repeated call finds some of its arrays in the L2 cache. Here each of four calls reads the
// result of the one before and an array of its own, or shares nothing with it.
void sequences(size_t n)
{
    using Floats = Scrambled<float>;
    using Step = std::array<const Floats *, 3>; // a, b and the result
    const Floats x[] = {{n, 10368889}, {n, 6949351}, {n, 3141593},
                        {n, 2718281},  {n, 1414213}, {n, 1732051}};
    auto op = [] __host__ __device__(float a, float b) { return fabsf(a - b); };
    auto run = [&](const char *name, const std::vector<Step> &steps) {
        auto ours = [&] {
            for (const auto &[a, b, result] : steps) {
                const kiln_arg inputs[] = {a->named("a"), b->named("b")},
                               out = result->named("out");
                check(kiln_run(stream, "abs(a - b)", inputs, 2, &out, 1, nullptr));
            }
        };
        auto theirs = [&] {
            for (const auto &[a, b, result] : steps) {
                check(cub::DeviceTransform::Transform(
                    cuda::std::make_tuple(a->data, b->data), result->data, int(n),
                    cuda::proclaim_copyable_arguments(op), cub_stream));
                check(cudaStreamSynchronize(cub_stream));
            }
        };
        time_both(name, n, ours, theirs);
        steps.back()[2]->compare_stretches(1e-6);
    };
    run("4 chained calls",
        {{x, x + 1, x + 4}, {x + 4, x + 2, x + 5}, {x + 5, x + 3, x + 4}, {x + 4, x, x + 5}});
    run("4 unrelated calls",
        {{x, x + 1, x + 4}, {x + 2, x + 3, x + 5}, {x, x + 1, x + 4}, {x + 2, x + 3, x + 5}});
}

template <class T, class Total, class Merge, class Op>
void reduce(size_t elements, const char *program, Merge merge, Op op)
{
    const Inputs<T, Op> inputs(elements);
    Twins<Total> out(1);
    race(title<T>(program), elements, program, inputs.named(), {out.named("out")},
         [&](void *scratch, size_t &bytes) {
             auto launch = [&](auto items, auto each) {
                 return cub::DeviceReduce::TransformReduce(scratch, bytes, items, out.data,
                                                           int(elements), merge, each, Total(0),
                                                           cub_stream);
             };
             // CUB loads whole vectors only through a plain pointer.
             if constexpr (Inputs<T, Op>::is_unary)
                 return launch(inputs.a.data, op);
             else
                 return launch(thrust::make_zip_iterator(inputs.a.data, inputs.b.data),
                               thrust::make_zip_function(op));
         });
    out.compare(1, std::is_integral_v<Total> ? 0 : 1e-4);
}

void reductions(size_t n)
{
    const cuda::std::plus<> add;
    const cuda::maximum<> greater;
    reduce<float, float>(n, "sum(a * b)", add,
                         [] __host__ __device__(float a, float b) { return a * b; });
    reduce<float, float>(n, "max(abs(a - 0.5))", greater,
                         [] __host__ __device__(float a) { return fabsf(a - 0.5F); });
    reduce<double, double>(n, "sum(a * a)", add,
                           [] __host__ __device__(double a) { return a * a; });
    reduce<int32_t, int32_t>(n, "max(a ^ b)", greater,
                             [] __host__ __device__(int32_t a, int32_t b) { return a ^ b; });
    reduce<int16_t, int64_t>(
        n, "count_nonzero(a > b)", add,
        [] __host__ __device__(int16_t a, int16_t b) { return int64_t(a > b); });
    reduce<uint8_t, int64_t>(n, "sum(int64(a & 15))", add,
                             [] __host__ __device__(uint8_t a) { return int64_t(a & 15); });
}

struct SquaredSine {
    __device__ double operator()(int64_t i) const
    {
        const double sine = sin(log1p(double(i)));
        return sine * sine;
    }
};

// A call of several milliseconds, to show what waiting costs the client.
void long_call(size_t elements)
{
    Twins<double> out(1);
    race("sum(sin(log1p(arange(n)))**2)", elements, "sum(sin(log1p(arange(n)))**2)",
         {kiln_int("n", int64_t(elements))}, {out.named("out")}, [&](void *scratch, size_t &bytes) {
             return cub::DeviceReduce::TransformReduce(
                 scratch, bytes, thrust::counting_iterator<int64_t>(0), out.data, int(elements),
                 cuda::std::plus<>(), SquaredSine(), 0.0, cub_stream);
         });
    out.compare(1, 1e-9);
}

// What reading the elements once costs, as a yardstick for the other groups.
void whole_sum(size_t elements)
{
    Twins<float> x(uniform_floats(elements)), out(1);
    race("sum", elements, "sum(x)", {x.named("x")}, {out.named("out")},
         [&](void *scratch, size_t &bytes) {
             return cub::DeviceReduce::Sum(scratch, bytes, x.data, out.data, elements, cub_stream);
         });
    out.compare(1, 1e-4);
}

struct Above {
    float threshold;

    __device__ bool operator()(float x) const
    {
        return x > threshold;
    }
};

// Each side writes its count straight to the host's memory.
void selection(size_t elements)
{
    Twins<float> x(uniform_floats(elements)), out(elements);
    int64_t length = 0, *cub_length;
    check(cudaMallocHost(&cub_length, sizeof *cub_length));
    for (int percent : {1, 50, 99}) {
        const Above above = {1 - float(percent) / 100};
        race("x[x > t], keeping " + std::to_string(percent) + "%", elements, "x[x > t]",
             {x.named("x"), kiln_float("t", above.threshold)},
             {out.named("out"), kiln_value("len(out)", &length, KILN_INT64)},
             [&](void *scratch, size_t &bytes) {
                 return cub::DeviceSelect::If(scratch, bytes, x.data, out.data, cub_length,
                                              int64_t(elements), above, cub_stream);
             });
        require(length == *cub_length, "the two sides keep different numbers of elements");
        out.compare(size_t(length));
    }
    check(cudaFreeHost(cub_length));
}

// Where each segment starts, and then where the last ends. None is empty.
template <class Draw> std::vector<int32_t> offsets_of(size_t elements, Draw draw_length)
{
    std::mt19937 engine(2);
    std::vector<int32_t> offsets;
    for (size_t at = 0; at < elements; at += size_t(draw_length(engine)))
        offsets.push_back(int32_t(at));
    offsets.push_back(int32_t(elements));
    return offsets;
}

std::vector<std::pair<std::string, std::vector<int32_t>>> segmentations(size_t elements)
{
    auto about = [=](int mean) {
        return offsets_of(elements, std::uniform_int_distribution<int>(1, 2 * mean - 1));
    };
    // One segment in k has k elements or more.
    auto pareto = [](std::mt19937 &engine) { return 0x1p32 / (double(engine()) + 1); };
    return {{"about 4", about(4)},
            {"about 64", about(64)},
            {"about 4096", about(4096)},
            {"power law", offsets_of(elements, pareto)}};
}

void ragged(size_t elements)
{
    using Segmented = cub::DeviceSegmentedReduce;
    Twins<float> x(uniform_floats(elements));
    for (const auto &[lengths, on_host] : segmentations(elements)) {
        const int64_t count = int64_t(on_host.size()) - 1;
        Twins<int32_t> offsets(on_host);
        Twins<float> out(count);
        race("ragged sum, " + lengths, elements, "add.reduceat(x, offsets[:-1])",
             {x.named("x"), offsets.named("offsets")}, {out.named("out")},
             [&](void *scratch, size_t &bytes) {
                 return Segmented::Sum(scratch, bytes, x.data, out.data, count, offsets.data,
                                       offsets.data + 1, cub_stream);
             });
        out.compare(count, 1e-4);
        race("ragged max, " + lengths, elements, "maximum.reduceat(x, offsets[:-1])",
             {x.named("x"), offsets.named("offsets")}, {out.named("out")},
             [&](void *scratch, size_t &bytes) {
                 return Segmented::Max(scratch, bytes, x.data, out.data, count, offsets.data,
                                       offsets.data + 1, cub_stream);
             });
        out.compare(count);
    }
}

struct SparseProduct {
    const float *data, *x;
    const int32_t *indices;

    __device__ float operator()(int32_t i) const
    {
        return data[i] * x[indices[i]];
    }
};

// A CSR matrix times a vector, as the manual spells it.
void sparse(size_t elements)
{
    constexpr int COLUMNS = 1 << 18;
    std::mt19937 engine(3);
    std::vector<int32_t> columns(elements);
    for (int32_t &column : columns)
        column = int32_t(engine() % COLUMNS);
    Twins<float> data(uniform_floats(elements)), x(uniform_floats(COLUMNS));
    Twins<int32_t> indices(columns);
    auto products = thrust::make_transform_iterator(thrust::counting_iterator<int32_t>(0),
                                                    SparseProduct{data.data, x.data, indices.data});

    for (const auto &[lengths, on_host] : segmentations(elements)) {
        const int64_t rows = int64_t(on_host.size()) - 1;
        Twins<int32_t> indptr(on_host);
        Twins<float> out(rows);
        race("CSR times vector, " + lengths, elements,
             "sums = add.reduceat(pad(data * x[indices], (0, 1)), indptr[:-1])\n"
             "where(indptr[1:] > indptr[:-1], sums, 0)",
             {data.named("data"), indices.named("indices"), indptr.named("indptr"), x.named("x")},
             {out.named("out")}, [&](void *scratch, size_t &bytes) {
                 return cub::DeviceSegmentedReduce::Sum(scratch, bytes, products, out.data, rows,
                                                        indptr.data, indptr.data + 1, cub_stream);
             });
        out.compare(rows, 1e-4);
    }
}

const std::vector<size_t> ODD_SIZES = {100003, 1000033, 20000077, 200000093};
const std::vector<size_t> ROUND_SIZES = {1 << 20, 1 << 26};

const struct {
    std::string name;
    void (*run)(size_t elements);
    std::vector<size_t> sizes;
} GROUPS[] = {
    {"transforms", transforms, ODD_SIZES},
    {"reductions", reductions, ODD_SIZES},
    {"sequences", sequences, {1000033, 5000011, 20000077}},
    {"long", long_call, {1300000003}},
    {"whole", whole_sum, ROUND_SIZES},
    {"select", selection, ROUND_SIZES},
    {"ragged", ragged, ROUND_SIZES},
    {"sparse", sparse, ROUND_SIZES},
};

void summarise(const std::string &group)
{
    double logs = 0;
    for (double ratio : ratios)
        logs += std::log(ratio);
    printf("%s: geometric mean %.2f, least %.2f\n\n", group.c_str(),
           std::exp(logs / double(ratios.size())), *std::min_element(ratios.begin(), ratios.end()));
    ratios.clear();
}

} // namespace

int main(int argc, char **argv)
{
    const std::string wanted = argc > 1 ? argv[1] : "all";
    std::string names = "all";
    bool is_known = wanted == "all";
    for (const auto &group : GROUPS) {
        names += ", " + group.name;
        is_known |= group.name == wanted;
    }
    require(is_known, "the groups are " + names);

    std::vector<size_t> sizes;
    for (int i = 2; i < argc; i++) {
        char *end;
        sizes.push_back(strtoull(argv[i], &end, 10));
        require(!*end && sizes.back() > 0 && sizes.back() <= INT32_MAX,
                "a size is a number from 1 to 2147483647");
    }

    check(kiln_connect(nullptr, &connection));
    check(kiln_stream_open(connection, &stream));
    check(cudaStreamCreateWithFlags(&cub_stream, cudaStreamNonBlocking));
    printf("Kiln on %s, beside CUB %d.%d\n%-40s %10s %10s %10s %8s %10s\n",
           kiln_device_model(connection), CUB_MAJOR_VERSION, CUB_MINOR_VERSION, "case", "elements",
           "Kiln us", "CUB us", "CUB/Kiln", "Kiln's CPU");
    for (const auto &group : GROUPS) {
        if (wanted != "all" && wanted != group.name)
            continue;
        for (size_t elements : sizes.empty() ? group.sizes : sizes)
            group.run(elements);
        summarise(group.name);
    }
    kiln_close(connection);
}
