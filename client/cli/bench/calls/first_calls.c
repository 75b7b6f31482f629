/* The first call of programs that the daemon has never met, beside their later calls. */
#include "client/cli/bench/calls/trial.h"
#include "proto/clock.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    RESULT_BYTES = 8 << 20,
    LATER_CALLS = 5,
    SALTS = 1 << 20
};

static const struct sample {
    const char *name;
    kiln_dtype dtype;
    uint32_t ndim;
    int64_t shape[4];
    uint32_t bound; /* of an integer's values; floats are below 1 */
} samples[] = {
    {"x", KILN_FLOAT32, 1, {100000}, 0},
    {"y", KILN_FLOAT32, 1, {100000}, 0},
    {"signal", KILN_FLOAT32, 1, {2000000}, 0},
    {"prices", KILN_FLOAT64, 1, {50000}, 0},
    {"rows", KILN_FLOAT32, 2, {512, 768}, 0},
    {"gain", KILN_FLOAT32, 1, {768}, 0},
    {"dense", KILN_FLOAT32, 2, {768, 256}, 0},
    {"logits", KILN_FLOAT32, 2, {32, 32000}, 0},
    {"labels", KILN_INT64, 1, {32}, 32000},
    {"hidden", KILN_FLOAT16, 2, {256, 1024}, 0},
    {"heads", KILN_FLOAT16, 4, {2, 8, 128, 64}, 0},
    {"states", KILN_BFLOAT16, 2, {128, 4096}, 0},
    {"image", KILN_UINT8, 3, {480, 640, 3}, 256},
    {"grid", KILN_FLOAT64, 2, {500, 500}, 0},
    {"points", KILN_FLOAT32, 2, {20000, 3}, 0},
    {"ids", KILN_INT32, 1, {100000}, 512},
    {"wave", KILN_COMPLEX64, 1, {65536}, 0},
};

#define SAMPLE_COUNT (sizeof samples / sizeof *samples)

/* `k`, a little over 1, and the int `j` are literals that change from run to run. */
static const char *const programs[] = {
    /* Element-wise */
    "k*x + y",
    "where(x > y, x*k, 0.01*x)",
    "exp(-k*signal) * cos(6.28*signal)",
    "clip(rint(rows * 127*k), -128, 127).astype(int8)",
    "gelu(hidden*k)",
    "sigmoid(states*k) * states",
    "m = 0.9*x + 0.1*y; v = 0.999*x*x + 0.001*y*y; x - 1e-3*k * m / (sqrt(v) + 1e-8)",
    "d = (log(prices + k) + 0.07) / 0.2; prices * (1 + erf(d * 0.70710678)) / 2",
    "2 * arcsin(sqrt(sin((x - y)/2)**2 + cos(x)*cos(y) * sin(k*y/2)**2 / 4))",
    "(image.astype(float32) / (255*k) - 0.45) / 0.225",
    "h = (ids.astype(uint32) + j) * 2654435761; (h ^ (h >> 16)) % 1000",
    "abs(wave * conj(wave + k))",
    "rows*k + gain",
    /* Reductions */
    "mean((k*x - y)**2)",
    "max(abs(signal - k/2))",
    "std(log(prices + k))",
    "sum(x*y) / (linalg.norm(x + k) * linalg.norm(y))",
    "count_nonzero(ids * 2048 > j)",
    "argmax(logits / k, axis=-1)",
    "mean(image * k, axis=(0, 1))",
    "(rows - mean(rows, axis=0)) / (std(rows, axis=0) + 1e-5*k)",
    "-mean(y*log(x + 1e-7*k) + (1 - y)*log1p(1e-7 - x))",
    "argmin(sum((points[:, None] - k*points[:16])**2, axis=-1), axis=1)",
    /* Row programs */
    "e = exp((logits - max(logits, axis=-1, keepdims=True)) / k); e / sum(e, -1, keepdims=True)",
    "c = rows - mean(rows, -1, keepdims=True); c * gain / sqrt(mean(c*c, -1, keepdims=True) + k)",
    "states * rsqrt(mean(states*states, axis=-1, keepdims=True) + 1e-6*k)",
    "points / (linalg.norm(points, axis=1, keepdims=True) + 1e-3*k)",
    "rint(hidden * (127*k) / max(abs(hidden), axis=1, keepdims=True))",
    /* Views, joins and assignments */
    "diff(log(prices + k))",
    "(grid + k*grid.T) / 2",
    "u = k*grid; u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4; u",
    "max(image.reshape(240, 2, 320, 2, 3) * k, axis=(1, 3))",
    "heads*k + concatenate([-heads[..., 32:], heads[..., :32]], axis=-1)",
    "roll(x, 1) - 2*k*x + roll(x, -1)",
    /* Gathers and changes by key */
    "rows[ids[:256]] * k",
    "mean(log(sum(exp(logits*k), axis=1)) - logits[arange(32), labels])",
    "searchsorted(linspace(0, 1, 100), x*k)",
    "totals = zeros(512, float32); add.at(totals, ids, k*x); totals",
    /* Selections and segments */
    "x[y > k/2]  # a selection",
    "mean(prices[prices > 0.9*k])",
    "add.reduceat(k*x, arange(0, 100000, 50))",
    /* Random numbers */
    "rng = random.default_rng(7); 4*mean(rng.random(10**6)**2 + rng.random(10**6)**2 < k)",
    "where(random.default_rng(7).random(rows.shape, float32) < 0.1*k, 0, rows / 0.9)",
    /* Routines */
    "cumsum(prices - k/2)",
    "sort(x*k)",
    "topk(logits / k, 50)[1]",
    "histogram(signal*k, 64, (0, 2))[0]",
    "maximum(rows @ dense - k, 0)",
    "scaled_dot_product_attention(heads*k, heads, heads, is_causal=True)",
    "max_pool2d(grid*k, 2)",
};

#define PROGRAM_COUNT (sizeof programs / sizeof *programs)

struct first_call {
    char text[256];
    size_t input_count, output_count;
    kiln_arg inputs[SAMPLE_COUNT], outputs[2];
    int64_t selected;
};

static uint64_t element_count(const kiln_arg *array)
{
    uint64_t count = 1;
    for (uint32_t i = 0; i < array->ndim; i++)
        count *= (uint64_t)array->shape[i];
    return count;
}

static void fill(const struct sample *sample, void *data, uint64_t count, unsigned *seed)
{
    for (uint64_t i = 0; i < count * (sample->dtype == KILN_COMPLEX64 ? 2 : 1); i++) {
        uint32_t bits = (uint32_t)rand_r(seed) >> 8;
        double fraction = (double)bits / (1 << 23);
        if (sample->dtype == KILN_UINT8)
            ((uint8_t *)data)[i] = (uint8_t)(bits % sample->bound);
        else if (sample->dtype == KILN_INT32)
            ((uint32_t *)data)[i] = bits % sample->bound;
        else if (sample->dtype == KILN_INT64)
            ((uint64_t *)data)[i] = bits % sample->bound;
        else if (sample->dtype == KILN_FLOAT16)
            ((uint16_t *)data)[i] = (uint16_t)(0x3800 | bits % 1024);
        else if (sample->dtype == KILN_BFLOAT16)
            ((uint16_t *)data)[i] = (uint16_t)(0x3f00 | bits % 128);
        else if (sample->dtype == KILN_FLOAT64)
            ((double *)data)[i] = fraction;
        else
            ((float *)data)[i] = (float)fraction;
    }
}

/* No program makes them, since that would leave its kernels loaded. */
static kiln_status make_samples(struct trial *trial, kiln_arg *arrays, void *scratch)
{
    kiln_status status = KILN_OK;
    unsigned seed = 1;
    for (size_t i = 0; !status && i < SAMPLE_COUNT; i++) {
        const struct sample *sample = &samples[i];
        arrays[i] = kiln_array(sample->name, NULL, sample->dtype, sample->ndim, sample->shape);
        uint64_t count = element_count(&arrays[i]), bytes = count * kiln_dtype_size(sample->dtype);
        fill(sample, scratch, count, &seed);
        status = kiln_buffer_create(trial->connection, KILN_ON_DEVICE, bytes, &arrays[i].buffer);
        if (!status)
            status = kiln_write(trial->stream, arrays[i].buffer, 0, scratch, bytes);
    }
    return status;
}

static bool mentions(const char *program, const char *name)
{
    for (const char *at = program; (at = strstr(at, name)); at++) {
        if ((at == program || !isalnum((unsigned char)at[-1])) &&
            !isalnum((unsigned char)at[strlen(name)]))
            return true;
    }
    return false;
}

static void write_call(struct first_call *call, const char *program, const kiln_arg *arrays)
{
    unsigned salt = (unsigned)(clock_ns() / 1000 % SALTS) + 1;
    (void)snprintf(call->text, sizeof call->text, "k = 1 + %u / 2**23; j = %u; %s", salt, salt,
                   program);
    call->output_count = mentions(program, "selection") ? 2 : 1;
    call->input_count = 0;
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        if (mentions(program, arrays[i].name))
            call->inputs[call->input_count++] = arrays[i];
    }
}

/* It finds its result's shape first, as a call from Python does. */
static kiln_status time_call(struct trial *trial, struct first_call *call, kiln_buffer *result,
                             uint64_t *ns)
{
    uint64_t start = clock_ns();
    call->outputs[0] = kiln_array("out", result, KILN_NO_DTYPE, 0, NULL);
    call->outputs[1] = kiln_value("len(out)", &call->selected, KILN_INT64);
    kiln_status status = kiln_prepare(trial->stream, call->text, call->inputs, call->input_count,
                                      call->outputs, call->output_count, NULL);
    if (!status)
        status = kiln_run(trial->stream, call->text, call->inputs, call->input_count, call->outputs,
                          call->output_count, NULL);
    *ns = clock_ns() - start;
    return status;
}

/* `kept` has room for two results. */
static int time_program(struct trial *trial, struct first_call *call, const char *program,
                        kiln_buffer *result, char *kept)
{
    uint64_t first_ns, warm_ns = UINT64_MAX, ns;
    kiln_status status = time_call(trial, call, result, &first_ns);
    uint64_t bytes = element_count(call->outputs) * kiln_dtype_size(call->outputs[0].dtype);
    if (!status)
        status = kiln_read(trial->stream, result, 0, kept, bytes);
    for (int i = 0; !status && i < LATER_CALLS; i++) {
        status = time_call(trial, call, result, &ns);
        warm_ns = MIN(warm_ns, ns);
    }
    if (!status)
        status = kiln_read(trial->stream, result, 0, kept + RESULT_BYTES, bytes);
    if (status)
        return failed("%s: %s", program, kiln_error(trial->connection));
    if (memcmp(kept, kept + RESULT_BYTES, bytes) != 0)
        return failed("%s: the first result differs from a later one", program);

    histogram_add(&trial->times, first_ns - MIN(first_ns, warm_ns));
    trial->elapsed_ns += first_ns;
    append_or_drop(&trial->programs,
                   json_pack("{s:s, s:f, s:f}", "program", program, "first_us",
                             (double)first_ns / 1e3, "warm_us", (double)warm_ns / 1e3));
    return trial->programs ? EXIT_SUCCESS : failed("out of memory");
}

int case_new_programs(struct trial *trial)
{
    static struct first_call call;
    kiln_arg arrays[SAMPLE_COUNT];
    kiln_buffer *result = NULL;
    char *scratch = malloc((size_t)2 * RESULT_BYTES);
    if (!scratch)
        return failed("out of memory");

    kiln_status made = make_samples(trial, arrays, scratch);
    if (!made)
        made = kiln_buffer_create(trial->connection, KILN_ON_DEVICE, RESULT_BYTES, &result);
    int status = check_status(trial->connection, made);
    if (!status)
        status = trial_settle(trial);
    trial->programs = json_array();
    for (size_t i = 0; !status && i < PROGRAM_COUNT; i++) {
        write_call(&call, programs[i], arrays);
        status = time_program(trial, &call, programs[i], result, scratch);
    }
    free(scratch);
    return status;
}
