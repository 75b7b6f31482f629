/*
 * What the interpreter and the worker agree on. Whoever includes this has defined the stdint.h
 * types.
 *
 * A task is an array of 8-byte words: a task_header, a task_dimension for each dimension but the
 * first, and then the parts that the header and the instructions point to.
 */
#ifndef KILN_KERNELS_INTERPRETER_ABI_H
#define KILN_KERNELS_INTERPRETER_ABI_H

enum {
    INTERPRETER_THREAD_BITS = 8,
    INTERPRETER_THREADS = 1 << INTERPRETER_THREAD_BITS,
    TASK_MAX_WORDS = 1000,
    /* Values lie in planes of shared memory, each of which has a cell for every thread. */
    CELL_BYTES = 16,
    PLANE_BYTES = CELL_BYTES * INTERPRETER_THREADS,
    /* The positions that a thread computes in one run of the code: its items. */
    FEWEST_ITEMS = 4,
    MOST_ITEMS = 32,
    PARTIAL_SLOT_BYTES = 32, /* of one reduction's partial result, in scratch memory */
};

struct task_header {
    /* Its tiles. Of a map, its positions instead, numbered as if each line along the last
       dimension were padded to whole vectors. */
    uint32_t first, end;
    uint32_t length; /* of a row; but of a map's lines if they are padded, or else 0 */
    uint16_t word_count;
    uint16_t code; /* the word of the first instruction */
    uint8_t order; /* the word of a reduction's task_order, a selection's call_select, or 0 */
    uint8_t items;
    uint8_t rank, row_rank;
    uint8_t vector_bits; /* a vector is this power of two of neighbouring positions */
    uint8_t rounds;
    uint64_t verdict;
};

/* n / size is (n + high half of n * magic) >> ceil(log2(size)), for n below 2^31. */
struct task_dimension {
    uint32_t size, magic;
};

/* The pairwise merging of 2^bits lanes. It takes a lane's number in three parts, from the lowest
   part up, and the bits of each from the highest down. */
struct task_tree {
    uint8_t bits, low_bits, middle_bits;
};

/* The elements of a tile that lie outside its whole vectors. */
enum task_edges {
    EDGES_NONE,
    EDGES_OF_ARRAY, /* as in reduce.cuh, where `head` elements precede the vectors */
    EDGES_OF_ROWS,  /* as in rows.cuh, where the operand at word `head` has aligned vectors */
};

/*
 * The order of a compiled kernel's sums. The lanes of a tile take its vectors in turn. Each adds
 * them up in batches, then its edges; a tree merges the lanes. Where a row has several tiles,
 * gatherers take their totals in turn, and another tree merges those.
 */
struct task_order {
    uint64_t tickets; /* a counter for each row of tiles; these and the partial results are zero */
    uint32_t partials_offset;
    uint32_t rows;
    uint32_t row_tiles;
    uint32_t width_tiles;
    uint32_t tile_width;
    uint32_t ticket; /* the block's own, in its copy of the task */
    uint16_t batch;  /* in items; 0 for a single batch */
    uint16_t head;
    struct task_tree lanes, gatherers;
    uint8_t side_bits; /* this power of two of rows lie side by side in a warp */
    uint8_t pairwise;  /* items that are added pairwise before they join a batch */
    uint8_t group;     /* items whose spread is found before it joins a batch; 0 for no spread */
    uint8_t edges;     /* an enum task_edges */
    uint8_t edge_count;
    uint8_t lead_size_bits; /* of the elements of the operand at `head` */
    uint8_t reduction_count;
    uint8_t rows_first; /* as in struct tiling */
    uint8_t has_row_code, has_last_sweep;
};

/*
 * An instruction is a code and four fields: a result and three arguments. Most fields name a value,
 * by a plane or else by a 16-byte unit of the task. A value that does not vary from item to item is
 * one cell, with as many copies as fit. Integers and bools take at least 32 bits, unless `packed`,
 * which modular operations can also take.
 */
enum {
    CODE_BITS = 10,
    FIELD_BITS = 11,
    VALUE_IN_TASK = 1 << 9,
    VALUE_VARIES = 1 << 10,
};

/* What the worker knows of a move between an operand and a value. */
enum move_traits {
    MOVE_PIECE_BITS = 7, /* up to this power of two of neighbours may move at once */
    MOVE_ALONG_LINE = 8, /* each row has one dimension */
    MOVE_AWAITS = 16,    /* it does the work of a CODE_AWAIT after it */
};

/*
 * An `operand` is the word of its address. Its strides follow, and if it is indexed, its last index
 * and the index's stride. A `size` is the logarithm of an element's bytes.
 */
enum task_code {
    CODE_END,      /* of a section */
    CODE_END_PASS, /* likewise, unless the rows' totals are complete */
    CODE_FETCH,    /* packed result, operand, size, traits; it arrives by the next CODE_AWAIT */
    CODE_GATHER,   /* packed result, place, index, operand | size << FIELD_BITS; likewise */
    CODE_AWAIT,
    CODE_PLACE,    /* result, operand: the int64 of an operand that gives places */
    CODE_PUT,      /* as CODE_FETCH, but from the packed value */
    CODE_PUT_ROW,  /* likewise */
    CODE_PUT_KEPT, /* likewise */
    CODE_KEEP,     /* the selection's length, its mask, its verdict for a lack of room */
    /* packed item, place, index, operand | size << FIELD_BITS; and an enum combination is added to
       the code */
    CODE_SCATTER,
    CODE_SCATTER_ADD,
    CODE_SCATTER_MAX,
    CODE_REQUIRE, /* value, verdict */
    CODE_TAKE,    /* state, value, nothing, reducer */
    /* result, state, its number in the round, reducer. The plane of that number is for its lanes'
       totals. */
    CODE_FOLD,
    CODE_FOLD_WIDE, /* of a spread of float64, whose state takes two cells and two numbers */
    /* The generated source numbers the operations from here. */
    CODE_FIRST_OPERATION,
};

#endif
