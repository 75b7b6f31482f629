/* Which copy of a vendor's library is loaded, and which architecture NVRTC compiles for. */
#include "daemon/cuda/codegen/compiler.h"
#include "daemon/cuda/codegen/nvidia.h"
#include "tests/unit/cuda_rig.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#define IGNORING_LEAKS(statement) (__lsan_disable(), (statement), __lsan_enable())
#else
#define IGNORING_LEAKS(statement) (statement)
#endif

static void expect_words(const struct failure *failure, const char *words)
{
    if (!strstr(failure->message, words))
        fail_msg("\"%s\" lacks \"%s\"", failure->message, words);
}

static enum status refuse_the_c_library(const char *path, struct failure *failure)
{
    if (!strstr(path, "libc.so"))
        return STATUS_OK;
    failure_set(failure, STATUS_NOT_FOUND, "no C library");
    return STATUS_NOT_FOUND;
}

static void the_first_copy_that_will_do_is_loaded(void **state)
{
    (void)state;
    char folder[] = "/tmp/kiln-vendor-XXXXXX", path[64], list[128];
    void *function = NULL;
    const struct vendor_symbol symbols[] = {{"malloc", &function}, {0}};
    struct vendor_library library =
        NVIDIA_LIBRARY(symbols, refuse_the_c_library, "libc.so.6", "libsecond.so");
    struct failure failure;

    snprintf(list, sizeof list, ":/nowhere::%s", mkdtemp(folder));
    snprintf(path, sizeof path, "%s/libsecond.so", folder);
    setenv("KILN_CUDA_PATH", list, 1);
    assert_int_equal(vendor_load(&library, &failure), STATUS_NOT_FOUND);
    assert_string_equal(failure.message, "no C library");

    fclose(fopen(path, "we"));
    assert_int_equal(vendor_load(&library, &failure), STATUS_NOT_FOUND);
    expect_words(&failure, path);
    unlink(path);

    library.files[0] = "libfirst.so";
    assert_int_equal(nvidia_load(&library, "extra", &failure), STATUS_NOT_FOUND);
    expect_words(&failure, "libfirst.so or libsecond.so: it was not found");
    expect_words(&failure, "kiln-gpu[extra13]");

    Dl_info other;
    assert_true(dladdr(dlsym(RTLD_DEFAULT, "_cmocka_run_group_tests"), &other));
    char target[PATH_MAX];
    assert_int_equal(symlink(realpath(other.dli_fname, target), path), 0);
    assert_int_equal(vendor_load(&library, &failure), STATUS_OK);
    assert_non_null(function);
    unlink(path);
    assert_int_equal(rmdir(folder), 0);
}

/* The first to use NVRTC, which stays once it is loaded. */
static void nvrtc_must_not_be_of_a_later_cuda_than_the_driver(void **state)
{
    (void)state;
    struct compiler compiler;
    struct failure failure;

    nvidia_set_driver(11080);
    enum status status;
    /* A copy of NVRTC that is passed over leaks its C++ runtime's memory as it is unloaded. */
    IGNORING_LEAKS(status = compiler_init(&compiler, 80, NULL, &failure));
    assert_int_equal(status, STATUS_NOT_FOUND);
    expect_words(&failure, "and the driver for CUDA 11");
    nvidia_set_driver(12020);
    assert_int_equal(nvidia_check_release("it", 12090, &failure), STATUS_OK);
    assert_int_equal(nvidia_check_release("it", 13000, &failure), STATUS_NOT_FOUND);
    nvidia_set_driver(14000);
    assert_int_equal(compiler_init(&compiler, 80, NULL, &failure), STATUS_OK);
    assert_false(compiler.gives_ptx);
    const char *expected = getenv("KILN_TEST_NVRTC");
    if (expected)
        assert_int_equal(compiler.release, strtol(expected, NULL, 10));
    assert_int_equal(access(compiler.library, R_OK), 0);
}

static void expect_ptx(uint32_t card, uint32_t architecture)
{
    struct compiler compiler;
    struct cubin ptx;
    struct failure failure;
    char target[32];

    assert_int_equal(compiler_init(&compiler, card, NULL, &failure), STATUS_OK);
    assert_int_equal(compiler.architecture, architecture);
    assert_int_equal(compiler_build(&compiler, "__global__ void f() {}", &ptx, &failure),
                     STATUS_OK);
    snprintf(target, sizeof target, "\n.target sm_%u\n", architecture);
    assert_non_null(memmem(ptx.bytes, ptx.size, target, strlen(target)));
    free(ptx.bytes);
}

static void a_card_that_nvrtc_does_not_know_gets_ptx(void **state)
{
    (void)state;
    expect_ptx(990, 89);
    expect_ptx(79, 75);
}

static void a_card_can_be_treated_as_an_older_one(void **state)
{
    (void)state;
    struct compiler compiler;
    struct failure failure;

    setenv("KILN_CUDA_ARCHITECTURE", "75", 1);
    expect_ptx(90, 75);
    for (const char *const *wrong = (const char *[]){"sm_75", "77", "90", "120", NULL}; *wrong;
         wrong++) {
        setenv("KILN_CUDA_ARCHITECTURE", *wrong, 1);
        assert_int_equal(compiler_init(&compiler, 100, NULL, &failure), STATUS_INVALID);
        expect_words(&failure, "KILN_CUDA_ARCHITECTURE");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nvrtc_must_not_be_of_a_later_cuda_than_the_driver),
        cmocka_unit_test(a_card_that_nvrtc_does_not_know_gets_ptx),
        cmocka_unit_test(a_card_can_be_treated_as_an_older_one),
        cmocka_unit_test(the_first_copy_that_will_do_is_loaded),
    };
    unsetenv("KILN_CUDA_ARCHITECTURE");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
