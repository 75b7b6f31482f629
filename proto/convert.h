/* Between the wire's messages and the structs that the code works with. */
#ifndef KILN_PROTO_CONVERT_H
#define KILN_PROTO_CONVERT_H

#include "proto/dtype.h"
#include "proto/failure.h"
#include "proto/kiln.pb-c.h"

/* The message points into `layout`. */
Wire__Layout layout_to_wire(const struct layout *layout);
/* Checks the dtype and the number of dimensions. `message` may be NULL, which is refused. */
enum status layout_from_wire(const Wire__Layout *message, struct layout *layout,
                             struct failure *failure);

/* The message points into `failure`. */
Wire__Failure failure_to_wire(const struct failure *failure);
/* Never gives STATUS_OK. */
enum status failure_from_wire(const Wire__Failure *message, struct failure *failure);

#endif
