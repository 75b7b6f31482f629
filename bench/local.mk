EXTRA_DIST += bench/cpu_numexpr.py
EXTRA_DIST += bench/cub.py bench/cub_peer.cu
