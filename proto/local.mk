noinst_LTLIBRARIES += proto/libproto.la
proto_libproto_la_SOURCES = \
	proto/array_name.c proto/array_name.h \
	proto/clock.h \
	proto/convert.c proto/convert.h \
	proto/dtype.c proto/dtype.h \
	proto/failure.c proto/failure.h \
	proto/frame.c proto/frame.h \
	proto/guard.c proto/guard.h \
	proto/limits.h \
	proto/reduction.c proto/reduction.h \
	proto/ring.h \
	proto/tier.h \
	proto/socket_path.c proto/socket_path.h \
	proto/standard_descriptors.h \
	proto/transpose.c proto/transpose.h \
	proto/workers.c proto/workers.h
nodist_proto_libproto_la_SOURCES = proto/kiln.pb-c.c proto/kiln.pb-c.h
proto_libproto_la_LIBADD = $(PROTOBUF_C_LIBS)

noinst_LTLIBRARIES += proto/libjson.la
proto_libjson_la_SOURCES = proto/json_file.c proto/json_file.h
proto_libjson_la_LIBADD = $(JANSSON_LIBS)

BUILT_SOURCES += proto/kiln.pb-c.h
CLEANFILES += proto/kiln.pb-c.c proto/kiln.pb-c.h
EXTRA_DIST += proto/kiln.proto

proto/kiln.pb-c.h: proto/kiln.proto
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(top_srcdir) --c_out=. $(top_srcdir)/proto/kiln.proto
proto/kiln.pb-c.c: proto/kiln.pb-c.h

check_PROGRAMS += tests/unit/test_frame
TESTS += tests/unit/test_frame
tests_unit_test_frame_SOURCES = tests/unit/test_frame.c tests/unit/sockets.h
tests_unit_test_frame_LDADD = proto/libproto.la $(CMOCKA_LIBS)
