// What a process pays when it calls CUDA itself. calls.py runs it; each case prints one JSON
// object. usage: call_peers CASE MILLISECONDS PROCESSES
#include "client/cli/bench/calls/histogram.h"
#include "proto/clock.h"

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_transform.cuh>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

namespace
{

constexpr int SMALL = 1 << 16;
constexpr size_t LARGE_BYTES = size_t(1) << 30;
constexpr int WARM_CALLS = 100;
constexpr int PHASES = 100, PHASE_ELEMENTS = 1 << 12, PHASE_THREADS = 256;

void require(bool holds, const char *complaint)
{
    if (holds)
        return;
    fprintf(stderr, "call_peers: %s\n", complaint);
    exit(EXIT_FAILURE);
}

void check(cudaError_t error)
{
    require(error == cudaSuccess, cudaGetErrorString(error));
}

struct Triad {
    float s;
    __device__ float operator()(float b, float c) const
    {
        return b + s * c;
    }
};

struct AddOne {
    __device__ float operator()(float x) const
    {
        return x + 1;
    }
};

// Small whole numbers, so that every result is exact.
std::vector<float> samples(unsigned seed)
{
    std::vector<float> values(SMALL);
    for (unsigned i = 0; i < SMALL; i++)
        values[i] = float((i + seed) * 2654435761U >> 28);
    return values;
}

float *upload(const std::vector<float> &values)
{
    float *array;
    check(cudaMalloc(&array, SMALL * sizeof(float)));
    check(cudaMemcpy(array, values.data(), SMALL * sizeof(float), cudaMemcpyHostToDevice));
    check(cudaDeviceSynchronize());
    return array;
}

std::vector<float> download(const float *array)
{
    std::vector<float> values(SMALL);
    check(cudaMemcpy(values.data(), array, SMALL * sizeof(float), cudaMemcpyDeviceToHost));
    return values;
}

cudaStream_t new_stream()
{
    cudaStream_t stream;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

template <class Call> void time_until(uint64_t end_ns, histogram &times, Call call)
{
    for (uint64_t before = clock_ns(), after; before < end_ns; before = after) {
        call();
        after = clock_ns();
        histogram_add(&times, after - before);
    }
}

void report(const histogram &times, uint64_t ns, size_t bytes, double memory_mib = 0)
{
    double median_us = histogram_quantile(&times, 0.5);
    printf("{\"cub\": %d, \"calls_per_s\": %f, \"p50_us\": %f, \"p99_us\": %f, \"gb_per_s\": %f, "
           "\"memory_mib\": %f}\n",
           CUB_VERSION, double(times.count) * 1e9 / double(ns), median_us,
           histogram_quantile(&times, 0.99), double(bytes) / median_us / 1e3, memory_mib);
}

template <class Call> void time_alone(uint64_t ns, int warm_calls, size_t bytes, Call call)
{
    static histogram times;
    for (int i = 0; i < warm_calls; i++)
        call();
    uint64_t start = clock_ns();
    time_until(start + ns, times, call);
    report(times, clock_ns() - start, bytes);
}

// With `mapped`, the kernel stores the sum in host memory, which saves the usual copy.
void sum(uint64_t ns, bool mapped)
{
    std::vector<float> values = samples(0);
    float *x = upload(values), *on_device, *on_host, expected = 0;
    for (float value : values)
        expected += value;
    check(cudaMalloc(&on_device, sizeof(float)));
    check(cudaMallocHost(&on_host, sizeof(float)));

    void *scratch = nullptr;
    size_t scratch_bytes;
    cudaStream_t stream = new_stream();
    float *out = mapped ? on_host : on_device;
    check(cub::DeviceReduce::Sum(scratch, scratch_bytes, x, out, SMALL, stream));
    check(cudaMalloc(&scratch, scratch_bytes));
    time_alone(ns, WARM_CALLS, 0, [&] {
        *on_host = -1;
        check(cub::DeviceReduce::Sum(scratch, scratch_bytes, x, out, SMALL, stream));
        if (!mapped)
            check(cudaMemcpyAsync(on_host, out, sizeof(float), cudaMemcpyDeviceToHost, stream));
        check(cudaStreamSynchronize(stream));
        require(*on_host == expected, "the sum is wrong");
    });
}

void triad(uint64_t ns)
{
    std::vector<float> b = samples(1), c = samples(2);
    auto inputs = cuda::std::make_tuple(upload(b), upload(c));
    float *a = upload(samples(3));
    cudaStream_t stream = new_stream();
    time_alone(ns, WARM_CALLS, 0, [&] {
        check(cub::DeviceTransform::Transform(inputs, a, SMALL, Triad{3}, stream));
        check(cudaStreamSynchronize(stream));
    });
    std::vector<float> got = download(a);
    for (int i = 0; i < SMALL; i++)
        require(got[i] == b[i] + 3 * c[i], "the triad is wrong");
}

__global__ void reverse_and_add(const float *from, float *to, float term)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    to[i] = from[PHASE_ELEMENTS - 1 - i] + term;
}

// Each kernel reads what the one before it wrote, and together they add 1.
void phases(uint64_t ns, bool as_graph)
{
    std::vector<float> first = samples(0);
    float *arrays[] = {upload(first), upload(first)}, calls = 0;
    cudaStream_t stream = new_stream();
    auto launch_all = [&] {
        for (int i = 0; i < PHASES; i++)
            reverse_and_add<<<PHASE_ELEMENTS / PHASE_THREADS, PHASE_THREADS, 0, stream>>>(
                arrays[i % 2], arrays[1 - i % 2], (i % 2 ? -1.0F : 1.0F) + (i == 0));
    };
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch_all();
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&ready, graph));

    time_alone(ns, 3, 0, [&] {
        if (as_graph)
            check(cudaGraphLaunch(ready, stream));
        else
            launch_all();
        check(cudaStreamSynchronize(stream));
        calls++;
    });
    std::vector<float> got = download(arrays[0]);
    for (int i = 0; i < PHASE_ELEMENTS; i++)
        require(got[i] == first[i] + calls, "a count is wrong");
}

struct Member {
    std::atomic<bool> ready;
    std::atomic<uint64_t> start_ns;
    histogram times;
};

void be_member(Member &member, uint64_t ns)
{
    std::vector<float> first = samples(0);
    float *x = upload(first);
    cudaStream_t stream = new_stream();
    auto call = [&] {
        check(cub::DeviceTransform::Transform(x, x, SMALL, AddOne{}, stream));
        check(cudaStreamSynchronize(stream));
    };
    for (int i = 0; i < WARM_CALLS; i++)
        call();

    member.ready = true;
    while (!member.start_ns)
        usleep(1000);
    while (clock_ns() < member.start_ns)
        spin_pause();
    time_until(member.start_ns + ns, member.times, call);

    std::vector<float> got = download(x);
    for (int i = 0; i < SMALL; i++)
        require(got[i] == first[i] + float(WARM_CALLS + member.times.count), "a count is wrong");
}

double used_memory_mib()
{
    double mib;
    FILE *answer = popen("nvidia-smi -i 0 --query-gpu=memory.used --format=csv,noheader", "r");
    require(answer && fscanf(answer, "%lf", &mib) == 1, "nvidia-smi gave no figure");
    pclose(answer);
    return mib;
}

void crowd(uint64_t ns, int processes)
{
    void *shared = mmap(nullptr, processes * sizeof(Member), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shared != MAP_FAILED, "out of memory");
    Member *members = static_cast<Member *>(shared);
    for (int i = 0; i < processes; i++) {
        pid_t pid = fork();
        require(pid >= 0, "cannot fork");
        if (pid == 0) {
            prctl(PR_SET_PDEATHSIG, SIGTERM);
            be_member(members[i], ns);
            exit(EXIT_SUCCESS);
        }
    }
    for (int i = 0; i < processes; i++) {
        for (; !members[i].ready; usleep(1000))
            require(waitpid(-1, nullptr, WNOHANG) == 0, "a process failed");
    }

    double memory_mib = used_memory_mib();
    uint64_t start_ns = clock_ns() + 10000000;
    for (int i = 0; i < processes; i++)
        members[i].start_ns = start_ns;
    for (int status; wait(&status) > 0;)
        require(status == 0, "a process failed");
    for (int i = 1; i < processes; i++)
        histogram_merge(&members[0].times, &members[i].times);
    report(members[0].times, ns, 0, memory_mib);
}

void copy(uint64_t ns, bool both_ways)
{
    char *host, *device;
    size_t bytes = (both_ways ? 2 : 1) * LARGE_BYTES;
    check(cudaMallocHost(&host, bytes));
    check(cudaMalloc(&device, bytes));
    cudaStream_t up = new_stream(), down = new_stream();
    time_alone(ns, 1, LARGE_BYTES, [&] {
        check(cudaMemcpyAsync(device, host, LARGE_BYTES, cudaMemcpyHostToDevice, up));
        if (both_ways)
            check(cudaMemcpyAsync(host + LARGE_BYTES, device + LARGE_BYTES, LARGE_BYTES,
                                  cudaMemcpyDeviceToHost, down));
        check(cudaDeviceSynchronize());
    });
}

// Another program's work: transforms of 256 MiB, back to back.
struct Batch {
    static constexpr int COUNT = 1 << 26;
    cudaStream_t stream = new_stream();
    float *x;

    Batch()
    {
        check(cudaMalloc(&x, COUNT * sizeof(float)));
    }
    void operator()() const
    {
        for (int i = 0; i < 200; i++)
            check(cub::DeviceTransform::Transform(x, x, COUNT, AddOne{}, stream));
        check(cudaStreamSynchronize(stream));
    }
};

volatile sig_atomic_t stopping;

// From its first line of output until SIGTERM. It leaves with nothing in flight, as a client of
// MPS must.
void keep_busy()
{
    signal(SIGTERM, [](int) { stopping = 1; });
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    Batch batch;
    for (bool first = true; !stopping; first = false) {
        batch();
        if (first)
            require(puts("{}") >= 0 && fflush(stdout) == 0, "cannot write");
    }
}

} // namespace

int main(int argc, char **argv)
{
    require(argc == 4 && atoi(argv[2]) > 0 && atoi(argv[3]) > 0,
            "usage: call_peers CASE MILLISECONDS PROCESSES");
    std::string name = argv[1];
    uint64_t ns = uint64_t(atoi(argv[2])) * 1000000;
    if (name == "sum" || name == "mapped-sum")
        sum(ns, name == "mapped-sum");
    else if (name == "triad")
        triad(ns);
    else if (name == "launches" || name == "graph")
        phases(ns, name == "graph");
    else if (name == "batches")
        time_alone(ns, 1, 0, Batch{});
    else if (name == "crowd")
        crowd(ns, atoi(argv[3]));
    else if (name == "upload" || name == "both-ways")
        copy(ns, name == "both-ways");
    else if (name == "busy")
        keep_busy();
    else
        require(false, "there is no such case");
}
