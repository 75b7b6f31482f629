noinst_LTLIBRARIES += daemon/common/libcommon.la
daemon_common_libcommon_la_SOURCES = \
	daemon/common/channel.c daemon/common/channel.h \
	daemon/common/list.h \
	daemon/common/log.c daemon/common/log.h \
	daemon/common/map.c daemon/common/map.h \
	daemon/common/number.c daemon/common/number.h
# Link proto/libproto.la after it.
daemon_common_libcommon_la_LIBADD = $(UV_LIBS)
