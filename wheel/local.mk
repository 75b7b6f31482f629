EXTRA_DIST += wheel/build wheel/kiln_gpu.py wheel/notices.py wheel/include/old_glibc.h \
	wheel/include/systemd/sd-daemon.h tests/check-wheel

.PHONY: wheel

wheel:
if HAVE_CUDA
	CUDA_HOME='$(CUDA_ROOT)' CUDNN_CFLAGS='$(CUDNN_CFLAGS)' PYTHON='$(PYTHON)' \
		$(srcdir)/wheel/build '$(abs_srcdir)' '$(abs_builddir)'
else
	@echo 'make wheel needs a CUDA toolkit: see configure --with-cuda' >&2; false
endif

distclean-local:
	rm -rf wheel-build kiln_gpu-*.whl
