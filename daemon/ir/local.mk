noinst_LTLIBRARIES += daemon/ir/libir.la
daemon_ir_libir_la_SOURCES = \
	daemon/ir/operand.c daemon/ir/operand.h \
	daemon/ir/ops.c daemon/ir/ops.h \
	daemon/ir/overlap.c daemon/ir/overlap.h \
	daemon/ir/phase.c daemon/ir/phase.h \
	daemon/ir/plan.h \
	daemon/ir/promotion.c daemon/ir/promotion.h \
	daemon/ir/routine.h \
	daemon/ir/shape.c daemon/ir/shape.h \
	$(ir_routines)
