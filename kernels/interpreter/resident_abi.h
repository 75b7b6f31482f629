/*
 * What a team of resident blocks and the worker agree on. Whoever includes this has defined the
 * stdint.h types.
 *
 * The worker posts messages to a ring of cells in host memory. A message is some tasks, each after
 * its mail_label. The ring outlives the kernels that read it: each is a generation, which starts
 * where the one before left. Positions, generations and arrivals wrap around.
 */
#ifndef KILN_KERNELS_INTERPRETER_RESIDENT_ABI_H
#define KILN_KERNELS_INTERPRETER_RESIDENT_ABI_H

enum {
    RESIDENT_THREADS = 288, /* the interpreter's, and a warp that fetches */
    MAIL_RING_CELLS = 2048,
    MAIL_CELL_BYTES = 12, /* of a message */
    MAIL_MAX_BYTES = 8064,
    MAIL_RECEIPTS = 3,
    /* Of shared memory, before the planes: the message that runs, the next, and a count. */
    RESIDENT_OWN_BYTES = 2 * MAIL_MAX_BYTES + 128,
    RESIDENT_LINGER_NS = 64000,
    /* Bounds the wait of a driver call that nobody knew to wait for the device. */
    RESIDENT_LIFE_NS = 10000000,
};

/* One load reads it whole, so its position tells whether the bytes have come. */
struct mail_cell {
    uint32_t words[3];
    uint32_t position;
};

/* What a block waits for after a task. */
enum mail_ending {
    ENDING_BLOCK, /* its own threads, as the first block alone runs this task and the next */
    ENDING_TEAM,
    ENDING_RECEIPT, /* the team, whose last block to arrive writes the receipt */
};

struct mail_label {
    /* Of the whole message. */
    uint32_t generation; /* an earlier one leaves it to its successor */
    uint16_t cell_count; /* 0: the team's first block tells the rest of that generation to leave */
    uint8_t receipt;
    uint8_t touches_host;

    uint32_t arrivals; /* the team's count, once all its blocks have ended the task */
    uint16_t task_bytes;
    uint16_t ending;
};

/* Two 32-bit numbers that one store writes. */
#define MAIL_PAIR(high, low) ((uint64_t)(high) << 32 | (low))

/* In host memory that only the worker maps. No cache line has two writers. */
struct mailbox {
    struct mail_cell cells[MAIL_RING_CELLS];
    /* Read as a cell. Either of them makes a kernel leave as soon as it finds no message. */
    uint32_t bars;
    uint32_t dismissed; /* a generation */
    uint32_t after_orders[30];
    uint64_t departure; /* the generation that last left, and the position that it had reached */
    uint64_t after_departure[15];
    struct mail_receipt {
        uint64_t stamp; /* the last label's arrivals, and the nanoseconds that the message took */
        uint8_t verdicts[120];
    } receipts[MAIL_RECEIPTS];
};

/* In device memory. The first block alone reads the host's ring, and copies it here. */
struct mail_relay {
    struct mail_cell cells[MAIL_RING_CELLS];
    uint32_t arrivals;
    uint32_t after_arrivals[31];
};

/* The kernel's argument, in place of a task. */
struct team_start {
    uint64_t no_task[2]; /* zero */
    uint64_t mailbox, relay;
    uint32_t generation, position;
};

#endif
