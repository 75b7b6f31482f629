noinst_LTLIBRARIES += daemon/operators/liboperators.la
# Link daemon/lang/liblang.la and proto/libproto.la after it.
daemon_operators_liboperators_la_SOURCES = \
	daemon/operators/operator.h \
	daemon/operators/parameters.h \
	daemon/operators/resolve.c daemon/operators/resolve.h \
	daemon/operators/shapes.c daemon/operators/shapes.h \
	daemon/operators/table.c daemon/operators/table.h

# The families
daemon_operators_liboperators_la_SOURCES += daemon/operators/elementwise.c \
	daemon/operators/losses.c daemon/operators/movement.c daemon/operators/normalising.c
daemon_operators_liboperators_la_SOURCES += daemon/operators/products.c
daemon_operators_liboperators_la_SOURCES += daemon/operators/selection.c
