"""What a process only keeps for later calls never stands in its own way, or in its user's."""

import gc
import multiprocessing
import random
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kiln
from kiln import _library as lib
from kiln._errors import BY_STATUS
from kiln._pool import GRANULE, Pool
from support.daemons import wait_until

MIB = 1 << 20


@pytest.fixture
def own_daemon(start_daemon, device, monkeypatch):
    """own_daemon(*flags) starts one for the package, and gives a function for its "..._bytes"."""

    def start(*flags):
        daemon = start_daemon(device, *flags)
        monkeypatch.setenv("KILN_SOCKET", daemon.socket)

        def held(place):
            with daemon.connect("none") as connection:
                return connection.status()["devices"][0][f"{place}_bytes"]

        return held

    return start


def ones(mebibytes):
    return np.ones(int(mebibytes * MIB) // 4, np.float32)


@pytest.mark.parametrize("in_place", [False, True])
def test_the_pool_makes_room_for_temporaries(own_daemon, in_place):
    own_daemon("--user-device-bytes", "64M")
    x, *others = [kiln.to_device(ones(4)) for _ in range(15)]
    del others
    found = kiln.evaluate("x + sort(x)[::-1]", x=x, out=x if in_place else None)
    assert set(np.unique(found)) == {2}


@pytest.mark.parametrize("had_begun", [False, True])
def test_a_full_device_is_tried_again_unless_outputs_were_written(
    own_daemon, monkeypatch, had_begun
):
    held = own_daemon()
    x = kiln.to_device([1])
    kiln.to_device(ones(4))
    run = lib.run
    [no_memory] = (status for status, kind in BY_STATUS.items() if kind is kiln.NoMemoryError)

    def run_if_there_is_room(*arguments):
        if held("device") == GRANULE:
            return run(*arguments)
        lib.RawTimings.from_address(arguments[-1]).kernel_us = had_begun
        return no_memory

    monkeypatch.setattr(lib, "run", run_if_there_is_room)
    if had_begun:
        with pytest.raises(kiln.NoMemoryError):
            kiln.evaluate("x + 1", x=x, out=x)
    else:
        assert kiln.evaluate("x + 1", x=x, out=x).numpy() == [2]


def test_a_call_that_cannot_fit_is_refused_and_harms_no_other(own_daemon):
    own_daemon("--user-host-bytes", "32M")
    other = kiln.empty(20 * MIB, np.uint8)
    assert kiln.evaluate("sum(x)", x=other) == 0
    with pytest.raises(kiln.LimitError, match="--user-host-bytes"):
        kiln.evaluate("sort(x)[0]", x=ones(16))
    assert kiln.evaluate("sum(x)", x=[1, 2]) == 3
    assert kiln.evaluate("sum(x)", x=ones(16)) == 4 * MIB  # in pieces, which do fit


def test_other_threads_staging_makes_room(own_daemon):
    held = own_daemon("--user-host-bytes", "64M")
    barrier = threading.Barrier(3)

    def work(_):
        barrier.wait()
        return kiln.evaluate("x = sin(x)\n" * 8 + "max(x)", x=ones(16))

    with ThreadPoolExecutor(3) as threads:
        assert len({*threads.map(work, range(3))}) == 1
    assert kiln.evaluate("sum(x)", x=kiln.empty(60 * MIB, np.uint8)) == 0
    kiln.release_memory()
    assert held("host") == 0


def test_an_idle_process_gives_back_its_bulk(own_daemon):
    held = own_daemon()
    kept = kiln.to_device([7])
    kiln.evaluate("x + 1", x=kiln.to_device(ones(8)))
    wait_until(lambda: (held("host"), held("device")) == (0, GRANULE), "the memory to come back")
    assert kept.numpy() == [7]


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_parent_and_child_both_give_back_after_a_fork(own_daemon):
    held = own_daemon()

    def fall_idle():
        kiln.to_device(ones(8))
        wait_until(lambda: held("device") == 0, "the memory to come back")

    fall_idle()
    child = multiprocessing.get_context("fork").Process(target=fall_idle)
    child.start()
    child.join()
    assert child.exitcode == 0
    fall_idle()


def test_many_idle_threads_keep_as_little_as_one(own_daemon):
    held = own_daemon()
    barrier = threading.Barrier(8)

    def work(_):
        barrier.wait()
        kiln.evaluate("sum(sin(x[:, None] * x[:64]))", x=ones(0.4))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))
    wait_until(lambda: held("host") <= MIB, "the memory to come back")


def test_old_plans_make_room_for_new_ones(own_daemon):
    own_daemon("--user-plan-bytes", "128K")
    x = kiln.to_device([2])
    for length in range(1, 120):
        y = kiln.to_device(np.ones(length, int))
        kiln.evaluate("y[::-1] + x", x=x, y=y, out=y)  # the overlap takes a second plan
        assert kiln.evaluate("sum(y)", y=y) == 3 * length


@pytest.mark.parametrize("mebibytes", [0.3, 0.6, 1.1, 2.1, 4.1])
def test_device_arrays_take_little_more_than_their_size(own_daemon, mebibytes):
    held = own_daemon()
    arrays = [kiln.empty_device(int(mebibytes * MIB), np.uint8) for _ in range(60)]
    assert held("device") <= 1.3 * sum(array.nbytes for array in arrays)


class Memory:
    def __init__(self, size):
        self.size = size


def counting_pool():
    made = []

    def create(size):
        memory = Memory(size)
        made.append(weakref.ref(memory))
        return memory

    return Pool(create), made


@pytest.mark.parametrize("size", [GRANULE, GRANULE // 2])
def test_a_buffer_outlives_the_collection_of_a_cycle_that_held_its_blocks(size):
    pool, made = counting_pool()
    cycle = [pool.take(size) for _ in range(GRANULE // size)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert pool.take(size).buffer is made[0]()


def test_a_retired_block_is_freed_with_its_buffer():
    pool, made = counting_pool()
    pool.take(GRANULE).shifted(8).retire()
    assert made[0]() is None


def test_many_arrays_need_few_buffers():
    pool, made = counting_pool()
    blocks = [pool.take(1100 << 10) for _ in range(500)]
    assert len(made) < len(blocks) / 12


@pytest.mark.parametrize("seed", range(5))
def test_blocks_never_overlap_and_all_memory_comes_back(seed):
    pool, made = counting_pool()
    generator, live = random.Random(seed), []
    for step in range(3000):
        if live and generator.random() < 0.48:
            live.pop(generator.randrange(len(live)))
        else:
            size = int(2 ** generator.uniform(0, 24))
            live.append((pool.take(size), size))
        if step % 50 == 0:
            ends = {}
            for key, offset, size, room in sorted(
                (id(block.buffer), block.offset, size, block.buffer.size) for block, size in live
            ):
                assert offset % 256 == 0
                assert ends.get(key, 0) <= offset <= room - size
                ends[key] = offset + size
        if step % 700 == 0:
            pool.trim()
            assert {id(memory()) for memory in made if memory()} == set(ends)
    live.clear()
    pool.trim()
    assert not any(memory() for memory in made)
