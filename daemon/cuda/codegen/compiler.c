#include "daemon/cuda/codegen/compiler.h"

#include "daemon/common/log.h"
#include "daemon/common/number.h"
#include "daemon/cuda/codegen/embedded.h"
#include "daemon/cuda/codegen/nvidia.h"

#include <dlfcn.h>
#include <nettle/sha2.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const options[] = {
    "--std=c++17",        "--fmad=false",
    "--device-int128",    "--device-as-default-execution-space",
    "--disable-warnings", "--jump-table-density=50",
};
enum {
    OPTION_COUNT = sizeof options / sizeof *options,
    /* From this release, NVRTC has a cache of its own, which would start the driver. */
    CACHING_RELEASE = 12090,
    /* Kernels for sm_90 use instructions that later cards lack. */
    PORTABLE_ARCHITECTURE = 89,
    MAX_ARCHITECTURES = 256,
};

#define FUNCTIONS(X)             \
    X(nvrtcCompileProgram)       \
    X(nvrtcCreateProgram)        \
    X(nvrtcDestroyProgram)       \
    X(nvrtcGetCUBIN)             \
    X(nvrtcGetCUBINSize)         \
    X(nvrtcGetErrorString)       \
    X(nvrtcGetNumSupportedArchs) \
    X(nvrtcGetPTX)               \
    X(nvrtcGetPTXSize)           \
    X(nvrtcGetProgramLog)        \
    X(nvrtcGetProgramLogSize)    \
    X(nvrtcGetSupportedArchs)    \
    X(nvrtcVersion)

static struct {
    FUNCTIONS(VENDOR_MEMBER)
} nvrtc;

static int loaded_release(void)
{
    int major = 0, minor = 0;
    nvrtc.nvrtcVersion(&major, &minor);
    return 1000 * major + 10 * minor;
}

static enum status check_library(const char *path, struct failure *failure)
{
    int release = loaded_release(), major = release / 1000, minor = release % 1000 / 10;
    if (release < NVIDIA_OLDEST_RELEASE)
        return fail(failure, STATUS_NOT_FOUND, "%s is NVRTC %d.%d, and Kiln needs 12.4 or later",
                    path, major, minor);
    if (nvidia_check_release(path, release, failure))
        return failure->status;

    /* NVRTC opens this by its name alone, which fails in a toolkit that is off the library path. */
    char builtins[PATH_MAX + NAME_MAX];
    const char *slash = strrchr(path, '/');
    snprintf(builtins, sizeof builtins, "%.*slibnvrtc-builtins.so.%d.%d",
             slash ? (int)(slash + 1 - path) : 0, path, major, minor);
    (void)dlopen(builtins, RTLD_NOW | RTLD_LOCAL);
    return STATUS_OK;
}

#define SYMBOL(function) VENDOR_SYMBOL(nvrtc, function)
static const struct vendor_symbol symbols[] = {FUNCTIONS(SYMBOL){0}};
static struct vendor_library library =
    NVIDIA_LIBRARY(symbols, check_library, "libnvrtc.so.13", "libnvrtc.so.12");

static bool is_known(uint64_t architecture)
{
    int count = 0, known[MAX_ARCHITECTURES];
    if (nvrtc.nvrtcGetNumSupportedArchs(&count) || count > MAX_ARCHITECTURES ||
        nvrtc.nvrtcGetSupportedArchs(known))
        return false;
    while (count > 0 && (uint64_t)known[count - 1] != architecture)
        count--;
    return count > 0;
}

/* A card that is too old for NVRTC stays as it is, for policy_load() to refuse. */
static enum status choose_architecture(uint32_t card, uint32_t *chosen, struct failure *failure)
{
    static const char variable[] = "KILN_CUDA_ARCHITECTURE";
    const char *forced = getenv(variable);
    uint64_t wanted = card;
    if (forced && *forced) {
        if (number_parse(variable, forced, 0, card, &wanted, failure))
            return failure->status;
        if (wanted != card && (wanted > PORTABLE_ARCHITECTURE || !is_known(wanted)))
            return fail(failure, STATUS_INVALID, "%s is 75, 80, 86 or 89, not %s", variable,
                        forced);
    }
    for (uint32_t older = PORTABLE_ARCHITECTURE; older > 0 && !is_known(wanted); older--) {
        if (older < card && is_known(older))
            wanted = older;
    }
    *chosen = (uint32_t)wanted;
    return STATUS_OK;
}

static void hash_text(struct sha256_ctx *hash, const char *text)
{
    sha256_update(hash, strlen(text) + 1, (const uint8_t *)text);
}

enum status compiler_init(struct compiler *compiler, uint32_t card, const char *cache_dir,
                          struct failure *failure)
{
    *compiler = (struct compiler){.library = library.path, .cache_dir = cache_dir};
    if (nvidia_load(&library, "cuda", failure) ||
        choose_architecture(card, &compiler->architecture, failure))
        return failure->status;
    compiler->release = loaded_release();
    compiler->gives_ptx = compiler->architecture != card;

    struct sha256_ctx hash;
    int numbers[] = {(int)compiler->architecture, compiler->release, compiler->gives_ptx};
    sha256_init(&hash);
    sha256_update(&hash, sizeof numbers, (const uint8_t *)numbers);
    for (size_t i = 0; i < OPTION_COUNT; i++)
        hash_text(&hash, options[i]);
    for (const struct embedded_file *file = embedded_headers; file->name; file++)
        hash_text(&hash, file->text);
    sha256_digest(&hash, sizeof compiler->context.bytes, compiler->context.bytes);
    return STATUS_OK;
}

struct digest compiler_key(const struct compiler *compiler, const char *source)
{
    struct sha256_ctx hash;
    struct digest key;

    sha256_init(&hash);
    sha256_update(&hash, sizeof compiler->context.bytes, compiler->context.bytes);
    hash_text(&hash, source);
    sha256_digest(&hash, sizeof key.bytes, key.bytes);
    return key;
}

static enum status report(nvrtcProgram program, nvrtcResult result, struct failure *failure)
{
    size_t size = 0;
    char *log =
        program && !nvrtc.nvrtcGetProgramLogSize(program, &size) ? calloc(1, size + 1) : NULL;
    if (log)
        nvrtc.nvrtcGetProgramLog(program, log);
    enum status status = result == NVRTC_ERROR_OUT_OF_MEMORY ? STATUS_NO_MEMORY : STATUS_SYSTEM;
    failure_set(failure, status, "cannot compile a kernel: %s: %s",
                nvrtc.nvrtcGetErrorString(result), log ? log : "");
    log_error("%s", failure->message);
    free(log);
    return status;
}

static nvrtcResult fetch_cubin(nvrtcProgram program, bool as_ptx, struct cubin *cubin)
{
    nvrtcResult result =
        (as_ptx ? nvrtc.nvrtcGetPTXSize : nvrtc.nvrtcGetCUBINSize)(program, &cubin->size);
    if (result)
        return result;
    cubin->bytes = malloc(cubin->size);
    if (!cubin->bytes)
        return NVRTC_ERROR_OUT_OF_MEMORY;
    result = (as_ptx ? nvrtc.nvrtcGetPTX : nvrtc.nvrtcGetCUBIN)(program, cubin->bytes);
    if (result)
        free(cubin->bytes);
    return result;
}

static nvrtcResult create_program(nvrtcProgram *program, const char *source)
{
    size_t count = 0;
    while (embedded_headers[count].name)
        count++;
    const char **names = calloc(2 * count + 1, sizeof *names);
    if (!names)
        return NVRTC_ERROR_OUT_OF_MEMORY;

    const char **texts = names + count;
    for (size_t i = 0; i < count; i++) {
        names[i] = embedded_headers[i].name;
        texts[i] = embedded_headers[i].text;
    }
    nvrtcResult result =
        nvrtc.nvrtcCreateProgram(program, source, "kiln.cu", (int)count, texts, names);
    free(names);
    return result;
}

static enum status compile(const struct compiler *compiler, const char *source, struct cubin *cubin,
                           struct failure *failure)
{
    const char *arguments[OPTION_COUNT + 2];
    int count = OPTION_COUNT;
    char target[32];

    snprintf(target, sizeof target, "--gpu-architecture=%s_%u%s",
             compiler->gives_ptx ? "compute" : "sm", compiler->architecture,
             compiler->architecture == 90 ? "a" : "");
    memcpy(arguments, options, sizeof options);
    arguments[count++] = target;
    if (compiler->release >= CACHING_RELEASE)
        arguments[count++] = "--no-cache";

    nvrtcProgram program = NULL;
    nvrtcResult result = create_program(&program, source);
    if (!result)
        result = nvrtc.nvrtcCompileProgram(program, count, arguments);
    if (!result)
        result = fetch_cubin(program, compiler->gives_ptx, cubin);
    enum status status = result ? report(program, result, failure) : STATUS_OK;
    if (program)
        nvrtc.nvrtcDestroyProgram(&program);
    return status;
}

enum status compiler_build(const struct compiler *compiler, const char *source, struct cubin *cubin,
                           struct failure *failure)
{
    struct digest key = compiler_key(compiler, source);

    cubin->cached = compiler->cache_dir && cubin_store_read(compiler->cache_dir, &key, cubin);
    if (cubin->cached)
        return STATUS_OK;
    enum status status = compile(compiler, source, cubin, failure);
    if (!status && compiler->cache_dir)
        cubin_store_write(compiler->cache_dir, &key, cubin);
    return status;
}
