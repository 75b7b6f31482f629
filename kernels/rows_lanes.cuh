// Merges the totals of the LANES threads that share a row: part of a warp, some warps of a block,
// or the blocks of a cluster. Every one of them gets the same result.
#pragma once

constexpr uint32 BLOCK_LANES = LANES / CLUSTER;
constexpr uint32 ROW_WARPS = BLOCK_LANES / 32;

template <class R, uint32 lanes> DEVICE typename R::State merge_neighbours(typename R::State state)
{
    if constexpr (lanes == 1) {
        return state;
    } else if constexpr (lanes == 32 && R::has_warp_instruction) {
        return R::warp_instruction(state);
    } else {
#pragma unroll
        for (int distance = lanes / 2; distance; distance /= 2)
            state = R::merge(state, shuffle_down(state, distance));
        uint32 words[(sizeof state + 3) / 4] = {};
        memcpy(words, &state, sizeof state);
#pragma unroll
        for (uint32 &word : words)
            word = __shfl_sync(~0u, word, 0, lanes);
        return bit_cast<typename R::State>(words);
    }
}

template <class R, uint32 count> DEVICE typename R::State merge_shared(const typename R::State *all)
{
    if constexpr (count == 1)
        return all[0];
    else if constexpr (count * sizeof *all <= 32)
        return R::merge(merge_shared<R, count / 2>(all),
                        merge_shared<R, count / 2>(all + count / 2));
    else
        return merge_neighbours<R, count>(all[threadIdx.x % count]);
}

DEVICE void cluster_arrive()
{
    if constexpr (CLUSTER > 1)
        asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");
}

DEVICE void cluster_wait()
{
    if constexpr (CLUSTER > 1)
        asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
}

// The same place in the shared memory of the cluster's block number `block`.
template <class T> DEVICE T *in_block(T *place, uint32 block)
{
    asm("mapa.u64 %0, %0, %1;" : "+l"(place) : "r"(block));
    return place;
}

// Merges the reductions of one stage. Each `use` has shared memory of its own, so that no barrier
// has to keep one from the next. In a cluster, the kernel has begun with cluster_arrive().
template <int stage, int use = 0> DEVICE void merge_lanes(Totals &totals)
{
#define X(n, R, own_stage)            \
    if constexpr (own_stage == stage) \
        totals.s##n = merge_neighbours < R, BLOCK_LANES < 32 ? BLOCK_LANES : 32 > (totals.s##n);
    STAGED_REDUCTIONS(X)
#undef X

    if constexpr (ROW_WARPS > 1) {
        const uint32 warp = threadIdx.x / 32;
#define X(n, R, own_stage)                                                              \
    alignas(16) __shared__ R::State of_warps##n[own_stage == stage ? THREADS / 32 : 1]; \
    if (own_stage == stage && threadIdx.x % 32 == 0)                                    \
        of_warps##n[warp] = totals.s##n;
        STAGED_REDUCTIONS(X)
#undef X
        __syncthreads();
#define X(n, R, own_stage)            \
    if constexpr (own_stage == stage) \
        totals.s##n = merge_shared<R, ROW_WARPS>(of_warps##n + warp / ROW_WARPS * ROW_WARPS);
        STAGED_REDUCTIONS(X)
#undef X
    } else {
        __syncwarp();
    }

    if constexpr (CLUSTER > 1) {
        // A block's shared memory is there only once it has started.
        if (stage == 1)
            cluster_wait();
#define X(n, R, own_stage)                                                          \
    alignas(16) __shared__ R::State of_blocks##n[own_stage == stage ? CLUSTER : 1]; \
    if (own_stage == stage && threadIdx.x < CLUSTER)                                \
        *in_block(of_blocks##n + blockIdx.x % CLUSTER, threadIdx.x) = totals.s##n;
        STAGED_REDUCTIONS(X)
#undef X
        __syncwarp();
        cluster_arrive();
        cluster_wait();
#define X(n, R, own_stage)            \
    if constexpr (own_stage == stage) \
        totals.s##n = merge_shared<R, CLUSTER>(of_blocks##n);
        STAGED_REDUCTIONS(X)
#undef X
    }
}
