// Neighbouring elements in a thread's registers, moved in wide accesses wherever they start.
#pragma once
#include "kernels/fused/vector.cuh"

// With `aligned`, the window starts at a multiple of `piece` bytes. Otherwise it is loaded as the
// aligned units (grains) that cover it, and shifted into place. A grain is read only if it holds a
// wanted byte, so no load touches a page outside the array.
template <class T, int count, int piece, bool aligned> struct Window {
    static constexpr int size = sizeof(T), bytes = count * size;
    static constexpr int grain = aligned ? piece : size > 8 ? size : bytes > 8 || size == 8 ? 8 : 4;
    static constexpr int most_shift = aligned || size >= grain ? 0 : grain - size;
    static constexpr int grains = (bytes + most_shift + grain - 1) / grain;
    static constexpr int word_count = grains * grain / 4;

    union {
        uint32 words[word_count];
        T items[count];
    };
    uint32 shift;

    // Items [first, end) are wanted, if any are. An aligned window is wanted whole or not at all.
    template <bool hinted> DEVICE void load(const T *at, int first, int end, bool wanted)
    {
        shift = most_shift ? uint32(uint64(at)) % grain : 0;
        const char *start = reinterpret_cast<const char *>(uint64(at) & (most_shift ? -grain : -1));
        const int low = first * size + shift, high = wanted ? end * size + shift : 0;
#pragma unroll
        for (int byte = 0; byte < grains * grain; byte += grain) {
            load_words<grain, hinted && aligned>(words + byte / 4, start + byte,
                                                 aligned ? wanted
                                                         : byte < high && byte + grain > low);
        }
    }

    // Comes between the load and the first use of an item.
    DEVICE void settle()
    {
#pragma unroll
        for (int w = 0; most_shift >= 4 && w + 1 < word_count; w++)
            words[w] = shift & 4 ? words[w + 1] : words[w];
#pragma unroll
        for (int w = 0; most_shift % 4 && w < word_count; w++)
            words[w] = __funnelshift_r(words[w], w + 1 < word_count ? words[w + 1] : 0, 8 * shift);
    }

    DEVICE void store(T *at, int first, int end) const
    {
        if (aligned || (end - first == count && uint32(uint64(at)) % piece == 0)) {
#pragma unroll
            for (int byte = 0; byte < bytes; byte += piece)
                store_words<piece>(at + byte / size, words + byte / 4);
            return;
        }
#pragma unroll
        for (int i = 0; i < count; i++) {
            if (i >= first && i < end)
                at[i] = items[i];
        }
    }
};
