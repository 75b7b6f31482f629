noinst_LTLIBRARIES += daemon/ir/libir.la
daemon_ir_libir_la_SOURCES = \
	daemon/ir/phase.c daemon/ir/phase.h \
	daemon/ir/plan.h \
	daemon/ir/promotion.c daemon/ir/promotion.h \
	daemon/ir/routine.h \
	daemon/ir/shape.c daemon/ir/shape.h \
	daemon/ir/routines/attention.h \
	daemon/ir/routines/convolution.h \
	daemon/ir/routines/cumsum.h \
	daemon/ir/routines/histogram.h \
	daemon/ir/routines/index_copy.h \
	daemon/ir/routines/products.h \
	daemon/ir/routines/ranking.h \
	daemon/ir/routines/stencil.h \
	daemon/ir/routines/window.h
