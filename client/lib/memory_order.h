/* Copies large arrays in the order that they lie in, where that saves transposing them. */
#ifndef KILN_LIB_MEMORY_ORDER_H
#define KILN_LIB_MEMORY_ORDER_H

#include "client/lib/stream.h"

/*
 * May give copied arrays of the stream's blocking call other layouts than C order. The order of a
 * sum follows them, so the choice is the same whether the call then runs whole or in pieces.
 */
enum status memory_order_choose(kiln_stream *stream, struct failure *failure);

#endif
