// Kiln beside CUB, by the wall clock of waited calls on device arrays. waited_cub.py builds and
// runs it. usage: waited_cub [GROUP [ELEMENTS...]], where GROUP may be "all"
#include <kiln.h>

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_select.cuh>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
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

    // Ends the program unless the first `count` elements agree, to a relative `tolerance`.
    void compare(size_t count, double tolerance = 0) const
    {
        std::vector<T> ours(count), theirs(count);
        check(kiln_read(stream, buffer, 0, ours.data(), count * sizeof(T)));
        check(cudaMemcpy(theirs.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost));
        for (size_t i = 0; i < count; i++) {
            double got = double(ours[i]), wanted = double(theirs[i]);
            if (!(std::abs(got - wanted) <= tolerance * std::abs(wanted)))
                require(false, "element " + std::to_string(i) + " is " + std::to_string(got) +
                                   " from Kiln, and " + std::to_string(wanted) + " from CUB");
        }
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

double now_us()
{
    auto now = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration<double, std::micro>(now).count();
}

template <class Call> void time_round(std::vector<double> &times, Call call)
{
    double start = now_us();
    for (int i = 0; i < WARM_CALLS && now_us() < start + WARM_US; i++)
        call();
    start = now_us();
    for (int i = 0; i < LEAST_CALLS || now_us() < start + ROUND_US; i++) {
        double before = now_us();
        call();
        times.push_back(now_us() - before);
    }
}

double median(std::vector<double> values)
{
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

// Prints a row of the table. `launch(scratch, bytes)` calls CUB on cub_stream, in its two steps.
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
    ours();
    theirs();

    std::vector<double> kiln_us, cub_us;
    for (int round = 0; round < ROUNDS; round++) {
        time_round(kiln_us, ours);
        time_round(cub_us, theirs);
    }
    check(cudaFree(scratch));
    ratios.push_back(median(cub_us) / median(kiln_us));
    printf("%-32s %10zu %10.1f %10.1f %8.2f\n", name.c_str(), elements, median(kiln_us),
           median(cub_us), ratios.back());
    fflush(stdout);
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

const struct {
    std::string name;
    void (*run)(size_t elements);
} GROUPS[] = {
    {"whole", whole_sum},
    {"select", selection},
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
    if (sizes.empty())
        sizes = {1 << 20, 1 << 26};

    check(kiln_connect(nullptr, &connection));
    check(kiln_stream_open(connection, &stream));
    check(cudaStreamCreateWithFlags(&cub_stream, cudaStreamNonBlocking));
    printf("Kiln on %s, beside CUB %d.%d\n%-32s %10s %10s %10s %8s\n",
           kiln_device_model(connection), CUB_MAJOR_VERSION, CUB_MINOR_VERSION, "case", "elements",
           "Kiln us", "CUB us", "CUB/Kiln");
    for (const auto &group : GROUPS) {
        if (wanted != "all" && wanted != group.name)
            continue;
        for (size_t elements : sizes)
            group.run(elements);
        summarise(group.name);
    }
    kiln_close(connection);
}
