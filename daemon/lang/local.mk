noinst_LTLIBRARIES += daemon/lang/liblang.la
daemon_lang_liblang_la_SOURCES = \
	daemon/lang/aliases.c daemon/lang/aliases.h \
	daemon/lang/assign.c daemon/lang/assign.h \
	daemon/lang/crossing.c daemon/lang/crossing.h \
	daemon/lang/diagnostic.c daemon/lang/diagnostic.h \
	daemon/lang/expressions.c daemon/lang/expressions.h \
	daemon/lang/footprint.c daemon/lang/footprint.h \
	daemon/lang/gather.c daemon/lang/gather.h \
	daemon/lang/graph.c daemon/lang/graph.h \
	daemon/lang/interner.c daemon/lang/interner.h \
	daemon/lang/keyed.c daemon/lang/keyed.h \
	daemon/lang/lexer.c daemon/lang/lexer.h \
	daemon/lang/missing_names.c daemon/lang/missing_names.h \
	daemon/lang/parser.c daemon/lang/parser.h \
	daemon/lang/scalars.c daemon/lang/scalars.h \
	daemon/lang/scatter.c daemon/lang/scatter.h \
	daemon/lang/scope.c daemon/lang/scope.h \
	daemon/lang/selection.c daemon/lang/selection.h \
	daemon/lang/sizes.c daemon/lang/sizes.h \
	daemon/lang/targets.c daemon/lang/targets.h \
	daemon/lang/update.c daemon/lang/update.h \
	daemon/lang/value.c daemon/lang/value.h \
	daemon/lang/view_rules.c \
	daemon/lang/weak.c daemon/lang/weak.h \
	daemon/lang/functions/capacity.c daemon/lang/functions/capacity.h \
	daemon/lang/functions/composite.c \
	daemon/lang/functions/contractions.c \
	daemon/lang/functions/dtypes.c \
	daemon/lang/functions/elementwise.c \
	daemon/lang/functions/formulas.c daemon/lang/functions/formulas.h \
	daemon/lang/functions/function.h \
	daemon/lang/functions/gathers.c daemon/lang/functions/gathers.h \
	daemon/lang/functions/indices.c \
	daemon/lang/functions/joining.c \
	daemon/lang/functions/library.c \
	daemon/lang/functions/making.c \
	daemon/lang/functions/masks.c daemon/lang/functions/masks.h \
	daemon/lang/functions/numeric.c \
	daemon/lang/functions/order.c \
	daemon/lang/functions/random.c \
	daemon/lang/functions/reductions.c \
	daemon/lang/functions/selecting.c \
	daemon/lang/functions/scatters.c \
	daemon/lang/functions/segments.c \
	daemon/lang/functions/shorthand.c daemon/lang/functions/shorthand.h \
	daemon/lang/functions/slices.c daemon/lang/functions/slices.h \
	daemon/lang/functions/slicing.c \
	daemon/lang/functions/statistics.c \
	daemon/lang/functions/subscript.c \
	daemon/lang/functions/views.c \
	$(lang_routines)
daemon_lang_liblang_la_LIBADD = -lm
