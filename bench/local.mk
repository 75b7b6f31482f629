EXTRA_DIST += bench/cpu_numexpr.py
EXTRA_DIST += bench/cub.py bench/cub_peer.cu
EXTRA_DIST += bench/calls.py bench/call_peers.cu bench/first_result.cu
EXTRA_DIST += $(wildcard $(srcdir)/bench/tilebench/*.py)

noinst_PROGRAMS += bench/fairness
bench_fairness_SOURCES = bench/fairness.c
bench_fairness_LDADD = lib/libkiln.la
