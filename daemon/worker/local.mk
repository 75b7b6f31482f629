noinst_LTLIBRARIES += daemon/worker/libworker.la
daemon_worker_libworker_la_SOURCES = \
	daemon/worker/ahead.c daemon/worker/ahead.h \
	daemon/worker/backend.h \
	daemon/worker/buffers.c daemon/worker/buffers.h \
	daemon/worker/calls.c daemon/worker/calls.h \
	daemon/worker/connection.c daemon/worker/connection.h \
	daemon/worker/deadlines.c daemon/worker/deadlines.h \
	daemon/worker/dispatch.c \
	daemon/worker/drain.c \
	daemon/worker/estimates.c daemon/worker/estimates.h \
	daemon/worker/executables.c daemon/worker/executables.h \
	daemon/worker/feeds.c daemon/worker/feeds.h \
	daemon/worker/findings.c daemon/worker/findings.h \
	daemon/worker/hash.h \
	daemon/worker/health.c daemon/worker/health.h \
	daemon/worker/listing.c daemon/worker/listing.h \
	daemon/worker/locks.c daemon/worker/locks.h \
	daemon/worker/loop.c \
	daemon/worker/main.c \
	daemon/worker/orders.c \
	daemon/worker/plan_cache.c daemon/worker/plan_cache.h \
	daemon/worker/plans.c daemon/worker/plans.h \
	daemon/worker/promotions.c daemon/worker/promotions.h \
	daemon/worker/requests.c \
	daemon/worker/residence.c \
	daemon/worker/scheduler.c daemon/worker/scheduler.h daemon/worker/scheduler_state.h \
	daemon/worker/spin.h \
	daemon/worker/stream.c daemon/worker/stream.h \
	daemon/worker/suspects.c daemon/worker/suspects.h \
	daemon/worker/tasks.c daemon/worker/tasks.h \
	daemon/worker/tenant.c daemon/worker/tenant.h \
	daemon/worker/worker.h \
	daemon/worker/workspace.h
# Link daemon/plan/libplan.la and proto/libproto.la after it.
daemon_worker_libworker_la_LIBADD = daemon/common/libcommon.la daemon/operators/liboperators.la

check_PROGRAMS += tests/unit/test_ring tests/unit/test_scheduler tests/unit/test_worker \
	tests/unit/test_scheduler_alone tests/unit/test_worker_plans
TESTS += tests/unit/test_ring tests/unit/test_scheduler tests/unit/test_worker \
	tests/unit/test_scheduler_alone tests/unit/test_worker_plans

tests_unit_test_ring_SOURCES = tests/unit/test_ring.c
tests_unit_test_ring_LDADD = $(CMOCKA_LIBS)

tests_unit_test_scheduler_SOURCES = tests/unit/test_scheduler.c \
	tests/unit/simulation.c tests/unit/simulation.h
tests_unit_test_scheduler_LDADD = daemon/worker/libworker.la daemon/plan/libplan.la \
	proto/libproto.la $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/test_scheduler_residence
TESTS += tests/unit/test_scheduler_residence
tests_unit_test_scheduler_residence_SOURCES = tests/unit/test_scheduler_residence.c \
	tests/unit/simulation.c tests/unit/simulation.h
tests_unit_test_scheduler_residence_LDADD = $(tests_unit_test_scheduler_LDADD)

tests_unit_test_scheduler_alone_SOURCES = tests/unit/test_scheduler_alone.c \
	tests/unit/simulation.c tests/unit/simulation.h
tests_unit_test_scheduler_alone_LDADD = $(tests_unit_test_scheduler_LDADD)

worker_rig = tests/unit/worker_rig.c tests/unit/worker_rig.h tests/unit/worker_steps.h
tests_unit_test_worker_plans_SOURCES = tests/unit/test_worker_plans.c $(worker_rig)
tests_unit_test_worker_plans_LDADD = $(tests_unit_test_worker_LDADD)
check_PROGRAMS += tests/unit/test_worker_tiers
TESTS += tests/unit/test_worker_tiers
tests_unit_test_worker_tiers_SOURCES = tests/unit/test_worker_tiers.c $(worker_rig)
tests_unit_test_worker_tiers_LDADD = $(tests_unit_test_worker_LDADD)
tests_unit_test_worker_SOURCES = tests/unit/test_worker.c $(worker_rig)
tests_unit_test_worker_LDADD = daemon/worker/libworker.la daemon/plan/libplan.la proto/libproto.la \
	$(CMOCKA_LIBS)

if HAVE_TSAN
check_PROGRAMS += tests/unit/test_ring_tsan
TESTS += tests/unit/test_ring_tsan
tests_unit_test_ring_tsan_SOURCES = tests/unit/test_ring.c
tests_unit_test_ring_tsan_CFLAGS = $(AM_CFLAGS) -fsanitize=thread
tests_unit_test_ring_tsan_LDADD = $(CMOCKA_LIBS)
endif
