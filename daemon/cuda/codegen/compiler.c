#include "daemon/cuda/codegen/compiler.h"

#include "daemon/common/log.h"
#include "daemon/cuda/codegen/embedded.h"

#include <nettle/sha2.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const options[] = {
    "--std=c++17",        "--fmad=false", "--device-int128", "--device-as-default-execution-space",
    "--disable-warnings", "--no-cache", /* its own cache would start the driver */
};
enum {
    OPTION_COUNT = sizeof options / sizeof *options
};

static void hash_text(struct sha256_ctx *hash, const char *text)
{
    sha256_update(hash, strlen(text) + 1, (const uint8_t *)text);
}

void compiler_init(struct compiler *compiler, uint32_t architecture, const char *cache_dir)
{
    struct sha256_ctx hash;
    int numbers[3] = {(int)architecture};

    *compiler = (struct compiler){.architecture = architecture, .cache_dir = cache_dir};
    nvrtcVersion(&numbers[1], &numbers[2]);
    sha256_init(&hash);
    sha256_update(&hash, sizeof numbers, (const uint8_t *)numbers);
    for (size_t i = 0; i < OPTION_COUNT; i++)
        hash_text(&hash, options[i]);
    for (const struct embedded_file *file = embedded_headers; file->name; file++)
        hash_text(&hash, file->text);
    sha256_digest(&hash, sizeof compiler->context.bytes, compiler->context.bytes);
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
    char *log = program && !nvrtcGetProgramLogSize(program, &size) ? calloc(1, size + 1) : NULL;
    if (log)
        nvrtcGetProgramLog(program, log);
    enum status status = result == NVRTC_ERROR_OUT_OF_MEMORY ? STATUS_NO_MEMORY : STATUS_SYSTEM;
    failure_set(failure, status, "cannot compile a kernel: %s: %s", nvrtcGetErrorString(result),
                log ? log : "");
    log_error("%s", failure->message);
    free(log);
    return status;
}

static nvrtcResult fetch_cubin(nvrtcProgram program, struct cubin *cubin)
{
    nvrtcResult result = nvrtcGetCUBINSize(program, &cubin->size);
    if (result)
        return result;
    cubin->bytes = malloc(cubin->size);
    result = cubin->bytes ? nvrtcGetCUBIN(program, cubin->bytes) : NVRTC_ERROR_OUT_OF_MEMORY;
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
    nvrtcResult result = nvrtcCreateProgram(program, source, "kiln.cu", (int)count, texts, names);
    free(names);
    return result;
}

static enum status compile(uint32_t architecture, const char *source, struct cubin *cubin,
                           struct failure *failure)
{
    const char *arguments[OPTION_COUNT + 1];
    char target[32];

    snprintf(target, sizeof target, "--gpu-architecture=sm_%u%s", architecture,
             architecture == 90 ? "a" : "");
    memcpy(arguments, options, sizeof options);
    arguments[OPTION_COUNT] = target;

    nvrtcProgram program = NULL;
    nvrtcResult result = create_program(&program, source);
    if (!result)
        result = nvrtcCompileProgram(program, OPTION_COUNT + 1, arguments);
    if (!result)
        result = fetch_cubin(program, cubin);
    enum status status = result ? report(program, result, failure) : STATUS_OK;
    if (program)
        nvrtcDestroyProgram(&program);
    return status;
}

enum status compiler_build(const struct compiler *compiler, const char *source, struct cubin *cubin,
                           struct failure *failure)
{
    struct digest key = compiler_key(compiler, source);

    cubin->cached = compiler->cache_dir && cubin_store_read(compiler->cache_dir, &key, cubin);
    if (cubin->cached)
        return STATUS_OK;
    enum status status = compile(compiler->architecture, source, cubin, failure);
    if (!status && compiler->cache_dir)
        cubin_store_write(compiler->cache_dir, &key, cubin);
    return status;
}
