# The files of each routine in ir/routine.h. Kernels need no line, as all of kernels/ is embedded.
# Files that depend on an optional library are in their backend's local.mk.

# What several routines share.
ir_routines = daemon/ir/routines/window.h
lang_routines = \
	daemon/lang/routines/apply.c daemon/lang/routines/apply.h \
	daemon/lang/routines/arguments.c daemon/lang/routines/arguments.h \
	daemon/lang/routines/bias.c daemon/lang/routines/bias.h \
	daemon/lang/routines/window.c daemon/lang/routines/window.h
cpu_routines = \
	daemon/cpu/routines/blas.h \
	daemon/cpu/routines/blocks.c daemon/cpu/routines/blocks.h \
	daemon/cpu/routines/turns.h
cuda_routines = \
	daemon/cuda/routines/alignment.h \
	daemon/cuda/routines/cublas.h \
	daemon/cuda/routines/preload.c daemon/cuda/routines/preload.h

ir_routines += daemon/ir/routines/attention.c daemon/ir/routines/attention.h
lang_routines += daemon/lang/routines/attention.c
cpu_routines += daemon/cpu/routines/attention.c daemon/cpu/routines/softmax_step.inc
cuda_routines += daemon/cuda/routines/attention.c

ir_routines += daemon/ir/routines/convolution.c daemon/ir/routines/convolution.h
lang_routines += daemon/lang/routines/convolution.c
cpu_routines += daemon/cpu/routines/convolution.c
cuda_routines += daemon/cuda/routines/convolution.c

ir_routines += daemon/ir/routines/cumsum.h
lang_routines += daemon/lang/routines/cumsum.c
cpu_routines += daemon/cpu/routines/cumsum.c
cuda_routines += daemon/cuda/routines/cumsum.c

ir_routines += daemon/ir/routines/histogram.h
lang_routines += daemon/lang/routines/histogram.c
cpu_routines += daemon/cpu/routines/histogram.c
cuda_routines += daemon/cuda/routines/histogram.c

ir_routines += daemon/ir/routines/index_copy.h
lang_routines += daemon/lang/routines/index_copy.c
cpu_routines += daemon/cpu/routines/index_copy.c
cuda_routines += daemon/cuda/routines/index_copy.c

ir_routines += daemon/ir/routines/linalg.h
lang_routines += daemon/lang/routines/linalg.c
cpu_routines += daemon/cpu/routines/linalg.c
cuda_routines += daemon/cuda/routines/linalg.c daemon/cuda/routines/cusolver.h

ir_routines += daemon/ir/routines/products.h
lang_routines += daemon/lang/routines/products.c
cpu_routines += daemon/cpu/routines/linear_attention.c daemon/cpu/routines/matmul.c
cuda_routines += daemon/cuda/routines/linear_attention.c daemon/cuda/routines/matmul.c
cuda_routines += daemon/cuda/routines/matmul_biased.c daemon/cuda/routines/matmul_wide.c
cuda_routines += daemon/cuda/routines/matmul_blocks.h daemon/cuda/routines/matmul_integer.c
cuda_routines += daemon/cuda/routines/matmul_shares.c daemon/cuda/routines/matmul_shares.h
cuda_routines += daemon/cuda/routines/matmul_thin.c daemon/cuda/routines/matmul_kernels.h

ir_routines += daemon/ir/routines/ranking.h
lang_routines += daemon/lang/routines/ranking.c daemon/lang/routines/ranking.h
cpu_routines += daemon/cpu/routines/ranking.c
cuda_routines += daemon/cuda/routines/ranking.c

ir_routines += daemon/ir/routines/stencil.h
lang_routines += daemon/lang/routines/stencil.c
cpu_routines += daemon/cpu/routines/stencil.c
cuda_routines += daemon/cuda/routines/stencil.c
