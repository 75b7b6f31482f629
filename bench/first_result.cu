// The smallest Driver API program that sums [1,2,3] on a GPU and prints it. calls.py builds this
// file twice: as a cubin, and as the host program that loads the cubin.
#ifdef __CUDACC__

extern "C" __global__ void sum(long long a, long long b, long long c, long long *out)
{
    *out = a + b + c;
}

#else
#include <cuda.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    CUdevice device;
    CUcontext context;
    CUmodule module;
    CUfunction function;
    CUdeviceptr out;
    long long x[] = {1, 2, 3}, result;
    void *arguments[] = {&x[0], &x[1], &x[2], &out};

    if (argc != 2 || cuInit(0) || cuDeviceGet(&device, 0) ||
        cuDevicePrimaryCtxRetain(&context, device) || cuCtxSetCurrent(context) ||
        cuModuleLoad(&module, argv[1]) || cuModuleGetFunction(&function, module, "sum") ||
        cuMemAlloc(&out, sizeof result) ||
        cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL) ||
        cuMemcpyDtoH(&result, out, sizeof result)) {
        fputs("first_result: cannot run the cubin given as the one argument\n", stderr);
        return 1;
    }
    printf("%lld\n", result);
    return fflush(stdout) != 0;
}

#endif
