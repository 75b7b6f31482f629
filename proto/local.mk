noinst_LTLIBRARIES += proto/libproto.la
proto_libproto_la_SOURCES = \
	proto/dtype.c proto/dtype.h \
	proto/failure.c proto/failure.h \
	proto/limits.h
