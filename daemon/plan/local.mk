noinst_LTLIBRARIES += daemon/plan/libplan.la
daemon_plan_libplan_la_SOURCES = \
	daemon/plan/arrange.c daemon/plan/arrange.h \
	daemon/plan/bind.c daemon/plan/bind.h \
	daemon/plan/crop.c daemon/plan/crop.h \
	daemon/plan/emit.c daemon/plan/emit.h \
	daemon/plan/feed.c daemon/plan/feed.h \
	daemon/plan/fuse.c daemon/plan/fuse.h \
	daemon/plan/order.c daemon/plan/order.h \
	daemon/plan/passes.c daemon/plan/passes.h \
	daemon/plan/planner.c daemon/plan/planner.h \
	daemon/plan/reorder.c daemon/plan/reorder.h \
	daemon/plan/request.c daemon/plan/request.h \
	daemon/plan/selected.c daemon/plan/selected.h \
	daemon/plan/share.c daemon/plan/share.h \
	daemon/plan/temporaries.c daemon/plan/temporaries.h
daemon_plan_libplan_la_LIBADD = daemon/lang/liblang.la daemon/ir/libir.la

check_PROGRAMS += $(lang_tests)
TESTS += $(lang_tests)
lang_tests = tests/unit/test_lang_bind tests/unit/test_lang_feed tests/unit/test_lang_plan \
	tests/unit/test_lang_fuse tests/unit/test_lang_syntax tests/unit/test_plan_share \
	tests/unit/test_plan_temporaries tests/unit/test_plan_updates tests/unit/test_lang_sizes
lang_rig = tests/unit/lang_rig.c tests/unit/lang_rig.h \
	tests/unit/lang_promises.c tests/unit/lang_promises.h tests/unit/op_promises.h
lang_test_libraries = daemon/plan/libplan.la proto/libproto.la $(CMOCKA_LIBS)

tests_unit_test_lang_bind_SOURCES = tests/unit/test_lang_bind.c $(lang_rig)
tests_unit_test_lang_bind_LDADD = $(lang_test_libraries)

tests_unit_test_lang_feed_SOURCES = tests/unit/test_lang_feed.c $(lang_rig)
tests_unit_test_lang_feed_LDADD = $(lang_test_libraries)

tests_unit_test_lang_fuse_SOURCES = tests/unit/test_lang_fuse.c $(lang_rig)
tests_unit_test_lang_fuse_LDADD = $(lang_test_libraries)

tests_unit_test_lang_plan_SOURCES = tests/unit/test_lang_plan.c $(lang_rig)
tests_unit_test_lang_plan_LDADD = $(lang_test_libraries)

tests_unit_test_lang_sizes_SOURCES = tests/unit/test_lang_sizes.c $(lang_rig)
tests_unit_test_lang_sizes_LDADD = $(lang_test_libraries)

tests_unit_test_lang_syntax_SOURCES = tests/unit/test_lang_syntax.c $(lang_rig)
tests_unit_test_lang_syntax_LDADD = $(lang_test_libraries)

tests_unit_test_plan_share_SOURCES = tests/unit/test_plan_share.c $(lang_rig)
tests_unit_test_plan_share_LDADD = $(lang_test_libraries)

tests_unit_test_plan_temporaries_SOURCES = tests/unit/test_plan_temporaries.c $(lang_rig)
tests_unit_test_plan_temporaries_LDADD = $(lang_test_libraries)

tests_unit_test_plan_updates_SOURCES = tests/unit/test_plan_updates.c $(lang_rig)
tests_unit_test_plan_updates_LDADD = $(lang_test_libraries)
