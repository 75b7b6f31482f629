EXTRA_DIST += bench/cpu_numexpr.py
