/*
 * ROUTINE_HISTOGRAM counts the elements of its first input into its one output, of int64. With no
 * other input, each is the number of its bin: a bool, or an integer of up to 64 bits. Otherwise
 * they are real, and the second input has the bins' edges, in the dtype to compare them in:
 * float32, float64 or, for integers, int128. A bin holds its lower edge, and the last one both.
 * Integers with float edges may have a third input, of two int128: the least and the greatest
 * element to count, which the outer edges give only as rounded.
 */
#ifndef KILN_IR_ROUTINES_HISTOGRAM_H
#define KILN_IR_ROUTINES_HISTOGRAM_H

enum histogram_option {
    HISTOGRAM_EQUAL_WIDTHS, /* the edges were made from a range */
};

enum histogram_check {
    /* An element is no bin's number, or the edges fall. Those of equal widths have to rise. */
    HISTOGRAM_CHECK_BINS,
    /* With equal widths, and instead of the above: the ends are not finite, or not in order. */
    HISTOGRAM_CHECK_RANGE,
};

enum {
    HISTOGRAM_MAX_BINS_LOG2 = 30
};

#endif
