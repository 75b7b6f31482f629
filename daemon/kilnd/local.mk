bin_PROGRAMS += bin/kilnd
bin_kilnd_SOURCES = \
	daemon/kilnd/account.c daemon/kilnd/account.h \
	daemon/kilnd/activity.c daemon/kilnd/activity.h \
	daemon/kilnd/catalogue.c daemon/kilnd/catalogue.h \
	daemon/kilnd/connection.c daemon/kilnd/connection.h \
	daemon/kilnd/device.c daemon/kilnd/device.h \
	daemon/kilnd/discovery.c daemon/kilnd/discovery.h \
	daemon/kilnd/drain.c daemon/kilnd/drain.h \
	daemon/kilnd/fleet.c daemon/kilnd/fleet.h \
	daemon/kilnd/blame.c daemon/kilnd/blame.h \
	daemon/kilnd/listener.c daemon/kilnd/listener.h \
	daemon/kilnd/main.c \
	daemon/kilnd/manager.c daemon/kilnd/manager.h \
	daemon/kilnd/memory.c daemon/kilnd/memory.h \
	daemon/kilnd/names.c daemon/kilnd/names.h \
	daemon/kilnd/options.c daemon/kilnd/options.h \
	daemon/kilnd/peer.c daemon/kilnd/peer.h \
	daemon/kilnd/request_buffer.c \
	daemon/kilnd/request_daemon.c \
	daemon/kilnd/request_name.c \
	daemon/kilnd/request_stream.c \
	daemon/kilnd/request_usage.c \
	daemon/kilnd/requests.c daemon/kilnd/requests.h \
	daemon/kilnd/restore.c daemon/kilnd/restore.h \
	daemon/kilnd/server.c daemon/kilnd/server.h \
	daemon/kilnd/waiter.h \
	daemon/kilnd/worker.c daemon/kilnd/worker.h
bin_kilnd_LDADD = daemon/common/libcommon.la proto/libproto.la $(SYSTEMD_LIBS)

check_PROGRAMS += tests/unit/test_accounts
TESTS += tests/unit/test_accounts
tests_unit_test_accounts_SOURCES = tests/unit/test_accounts.c daemon/kilnd/account.c
tests_unit_test_accounts_LDADD = daemon/common/libcommon.la proto/libproto.la $(CMOCKA_LIBS)
