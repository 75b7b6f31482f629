noinst_LTLIBRARIES += daemon/common/libcommon.la
daemon_common_libcommon_la_SOURCES = \
	daemon/common/board.c daemon/common/board.h \
	daemon/common/channel.c daemon/common/channel.h \
	daemon/common/descriptors.c daemon/common/descriptors.h \
	daemon/common/list.h \
	daemon/common/log.c daemon/common/log.h \
	daemon/common/map.c daemon/common/map.h \
	daemon/common/number.c daemon/common/number.h \
	daemon/common/quota.c daemon/common/quota.h \
	daemon/common/tally.h \
	daemon/common/threads.c daemon/common/threads.h \
	daemon/common/vendor.c daemon/common/vendor.h
# Link proto/libproto.la after it.
daemon_common_libcommon_la_LIBADD = $(UV_LIBS)

common_tests = tests/unit/test_channel tests/unit/test_common
check_PROGRAMS += $(common_tests)
TESTS += $(common_tests)
tests_unit_test_channel_SOURCES = tests/unit/test_channel.c tests/unit/sockets.h
tests_unit_test_channel_LDADD = daemon/common/libcommon.la proto/libproto.la $(CMOCKA_LIBS)
tests_unit_test_common_SOURCES = tests/unit/test_common.c tests/unit/sockets.h
tests_unit_test_common_LDADD = $(tests_unit_test_channel_LDADD)
