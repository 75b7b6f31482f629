// Merges the totals of the LANES threads that share a row: part of a warp, some warps of a block,
// or the blocks of a cluster. Every one of them gets the same result.
#pragma once
#include "kernels/common/shared.cuh"
#include "kernels/fused/totals.cuh"

constexpr uint32 BLOCK_LANES = LANES / CLUSTER;
constexpr uint32 WARP_LANES = BLOCK_LANES < 32 ? BLOCK_LANES : 32;
constexpr uint32 ROW_WARPS = BLOCK_LANES / 32;

// The first of the lanes gets the result, and with `tells_all` the others too.
template <class R, uint32 lanes, bool tells_all = true>
DEVICE typename R::State merge_neighbours(typename R::State state)
{
    if constexpr (lanes == 1) {
        return state;
    } else if constexpr (lanes == 32 && R::has_warp_instruction) {
        return R::warp_instruction(state);
    } else {
#pragma unroll
        for (int distance = lanes / 2; distance; distance /= 2)
            state = R::merge(state, from_lane_above(state, distance));
        uint32 words[(sizeof state + 3) / 4] = {};
        memcpy(words, &state, sizeof state);
#pragma unroll
        for (uint32 &word : words)
            word = tells_all ? __shfl_sync(WHOLE_WARP, word, 0, lanes) : word;
        return bit_cast<typename R::State>(words);
    }
}

// In the same order either way: the furthest apart are merged first.
template <class R, uint32 count, uint32 step = 1, class Stored>
DEVICE typename R::State merge_shared(const Stored *all)
{
    if constexpr (count == 1)
        return bit_cast<typename R::State>(all[0]);
    else if constexpr (count * sizeof *all <= 32)
        return R::merge(merge_shared<R, count / 2, 2 * step>(all),
                        merge_shared<R, count / 2, 2 * step>(all + step));
    else
        return merge_neighbours<R, count>(merge_shared<R, 1>(all + threadIdx.x % count));
}

#if CLUSTER > 1
// Blocks send each other their totals as asynchronous stores, which an mbarrier for each round
// counts. A barrier over the cluster would do, but it takes a fence and empties L1.
__shared__ uint64 mail_barriers[ROUNDS];

template <class State> constexpr uint32 letter_words = (sizeof(State) + 3) / 4;

DEVICE void open_mail()
{
#pragma unroll
    for (int round = 1; round <= ROUNDS && threadIdx.x == 0; round++) {
        uint32 words = 0;
#define X(n, R, own_round) words += own_round == round ? letter_words<R::State> : 0;
        REDUCTIONS_BY_ROUND(X)
#undef X
        const uint32 barrier = shared_address(mail_barriers + round - 1);
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;"
                     "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier),
                     "r"(4 * CLUSTER * words)
                     : "memory");
    }
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    __syncwarp();
    asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}

// The same place in the shared memory of the cluster's block number `block`.
DEVICE uint32 address_in(uint32 block, const void *pointer)
{
    uint32 address = shared_address(pointer);
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
    return address;
}

template <class State> struct Letter {
    uint32 words[letter_words<State>];
};

// Sends this block's state to the cluster's block number threadIdx.x.
template <class State> DEVICE void send(const State &state, Letter<State> *box, int round)
{
    Letter<State> letter = {};
    memcpy(&letter, &state, sizeof state);
    const uint32 to = address_in(threadIdx.x, box + blockIdx.x % CLUSTER);
    const uint32 barrier = address_in(threadIdx.x, mail_barriers + round - 1);
#pragma unroll
    for (uint32 w = 0; w < letter_words<State>; w++)
        asm volatile(
            "st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %1, [%2];" ::"r"(
                to + 4 * w),
            "r"(letter.words[w]), "r"(barrier)
            : "memory");
}

template <int round> DEVICE void merge_blocks(Totals &totals)
{
    // Waits until every block of the cluster has set its barriers up in open_mail().
    if (round == 1)
        asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
#define X(n, R, own_round)                                                            \
    alignas(16) __shared__ Letter<R::State> box##n[own_round == round ? CLUSTER : 1]; \
    if (own_round == round && threadIdx.x < CLUSTER)                                  \
        send(totals.s##n, box##n, round);
    REDUCTIONS_BY_ROUND(X)
#undef X
    asm volatile("{ .reg .pred done; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], 0;"
                 "@!done bra AGAIN; }" ::"r"(shared_address(mail_barriers + round - 1))
                 : "memory");
    __syncwarp();
#define X(n, R, own_round)            \
    if constexpr (own_round == round) \
        totals.s##n = merge_shared<R, CLUSTER>(box##n);
    REDUCTIONS_BY_ROUND(X)
#undef X
}
#else
DEVICE void open_mail()
{
}

template <int round> DEVICE void merge_blocks(Totals &)
{
}
#endif

// Merges the reductions of one round. Each value of `use` gets shared memory of its own, so that
// two merges need no barrier between them. In a cluster, the kernel must have called open_mail().
template <int round, int use = 0> DEVICE void merge_lanes(Totals &totals)
{
#define X(n, R, own_round)            \
    if constexpr (own_round == round) \
        totals.s##n = merge_neighbours<R, WARP_LANES, (ROW_WARPS <= 1)>(totals.s##n);
    REDUCTIONS_BY_ROUND(X)
#undef X

    if constexpr (ROW_WARPS > 1) {
        const uint32 warp = threadIdx.x / 32;
#define X(n, R, own_round)                                                              \
    alignas(16) __shared__ R::State of_warps##n[own_round == round ? THREADS / 32 : 1]; \
    if (own_round == round && threadIdx.x % 32 == 0)                                    \
        of_warps##n[warp] = totals.s##n;
        REDUCTIONS_BY_ROUND(X)
#undef X
        __syncthreads();
#define X(n, R, own_round)            \
    if constexpr (own_round == round) \
        totals.s##n = merge_shared<R, ROW_WARPS>(of_warps##n + warp / ROW_WARPS * ROW_WARPS);
        REDUCTIONS_BY_ROUND(X)
#undef X
    } else {
        __syncwarp();
    }
    merge_blocks<round>(totals);
}
