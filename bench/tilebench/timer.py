"""kiln_measure's method, for work that this process queues through PyTorch."""

import ctypes
import statistics
import time
from collections.abc import Callable, Mapping

import torch

# It gives up by itself, since the work may wait for the device while it is being queued.
HOLD = """
extern "C" __global__ void hold(const volatile int *released, int patience_ns)
{
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (!*released && now - start < patience_ns);
}
"""
PATIENCE_NS = 50_000_000
ROUNDS = 4
ROUND_US = 5000
MOST_IN_A_ROUND = 7
REST_FACTOR = 3
LONGEST_REST_US = 100_000

Sampler = Callable[[int], list[float]]  # runs something so many times, and gives each one's time


class Timer:
    def __init__(self) -> None:
        self._hold = torch.cuda._compile_kernel(HOLD, "hold")
        self.empty_kernel = torch.cuda._compile_kernel(
            'extern "C" __global__ void nothing() {}', "nothing"
        )
        self._released = torch.zeros(1, dtype=torch.int32).pin_memory()
        self._word = ctypes.c_int.from_address(self._released.data_ptr())
        l2_bytes = torch.cuda.get_device_properties().L2_cache_size
        self._filler = torch.empty(l2_bytes, dtype=torch.uint8, device="cuda")
        self._memset = ctypes.CDLL("libcuda.so.1").cuMemsetD8Async
        self._memset.argtypes = ctypes.c_uint64, ctypes.c_ubyte, ctypes.c_size_t, ctypes.c_void_p
        self._start, self._end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def _sample(self, work: Callable[[], object]) -> float:
        stream = torch.cuda.current_stream()
        self._word.value = 0
        if self._memset(self._filler.data_ptr(), 0, self._filler.nbytes, stream.cuda_stream):
            raise RuntimeError("cannot overwrite the L2 cache")
        self._hold(args=[self._released, PATIENCE_NS])
        try:
            self._start.record(stream)
            work()
            self._end.record(stream)
        finally:
            self._word.value = 1
        self._end.synchronize()
        return float(self._start.elapsed_time(self._end)) * 1000

    def sampler(self, work: Callable[[], object]) -> Sampler:
        return lambda count: [self._sample(work) for _ in range(count)]


def _take_turn(sampler: Sampler, count: int) -> list[float]:
    """Heavy work lowers the clocks for whatever comes next, unless the GPU rests between."""
    samples = sampler(count)
    time.sleep(min(REST_FACTOR * sum(samples), LONGEST_REST_US) / 1e6)
    return samples


def medians(samplers: Mapping[str, Sampler]) -> dict[str, float]:
    """They take turns, forwards and backwards, so that any drift falls on all alike."""
    counts = {
        name: max(1, min(MOST_IN_A_ROUND, int(ROUND_US / _take_turn(sampler, 1)[0])))
        for name, sampler in samplers.items()
    }
    samples: dict[str, list[float]] = {name: [] for name in samplers}
    order = list(samplers)
    for _ in range(ROUNDS):
        for name in order:
            samples[name] += _take_turn(samplers[name], counts[name])
        order.reverse()
    return {name: round(statistics.median(each), 3) for name, each in samples.items()}
