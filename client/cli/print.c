#include "client/cli/print.h"

#include "client/cli/formats/number.h"
#include "client/cli/json.h"

#include <stdio.h>
#include <string.h>

enum {
    CHUNK_ELEMENTS = 4096
};

static void put(const char *text)
{
    (void)fputs_unlocked(text, stdout);
}

static void repeat(const char *text, uint32_t count)
{
    while (count-- > 0)
        put(text);
}

/* Steps `index` to the next element, and prints what stands before that. */
static void print_separator(const struct array_type *type, int64_t *index, bool row_per_line)
{
    uint32_t ended = 0;
    for (uint32_t d = type->rank; d-- > 0 && ++index[d] == type->shape[d]; ended++)
        index[d] = 0;
    repeat("]", ended);
    if (ended > 0 && row_per_line) {
        put(",\n");
        repeat(" ", type->rank - ended);
    } else {
        put(", ");
    }
    repeat("[", ended);
}

/* Not through Jansson, which holds a whole document in memory and no integer beyond int64. */
static int print_value(const struct output *output, enum notation notation, bool row_per_line)
{
    const struct array_type *type = &output->type;
    uint64_t total = array_elements(type);
    uint32_t depth = total > 0 ? type->rank : 1;
    int64_t index[LIMIT_DIMS] = {0};
    char chunk[CHUNK_ELEMENTS * sizeof(union scalar)];

    repeat("[", depth);
    for (uint64_t first = 0; first < total && !ferror(stdout); first += CHUNK_ELEMENTS) {
        uint64_t count = total - first < CHUNK_ELEMENTS ? total - first : CHUNK_ELEMENTS;
        if (output_read(output, first, count, chunk) != EXIT_SUCCESS)
            return EXIT_FAILURE;
        for (uint64_t i = 0; i < count; i++) {
            if (first + i > 0)
                print_separator(type, index, row_per_line);
            put(format_element(type->dtype, chunk + i * dtype_size(type->dtype), notation).text);
        }
    }
    repeat("]", depth);
    return EXIT_SUCCESS;
}

int print_results(const struct output *outputs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (outputs[i].target)
            continue;
        if (count > 1)
            (void)printf("%s ", outputs[i].name);
        if (print_value(&outputs[i], NOTATION_PYTHON, count == 1) != EXIT_SUCCESS)
            return EXIT_FAILURE;
        put("\n");
    }
    return EXIT_SUCCESS;
}

static int print_json_result(const struct output *output)
{
    if (print_json(json_printable(output->name)) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    (void)printf(": {\"dtype\": \"%s\", \"shape\": ", dtype_name(output->type.dtype));
    int status = print_json(json_shape(output->type.rank, output->type.shape));
    if (status == EXIT_SUCCESS && !output->target) {
        put(", \"value\": ");
        status = print_value(output, NOTATION_JSON, false);
    }
    put("}");
    return status;
}

struct tier_text {
    char text[sizeof "compiled+interpreted+resident"];
};

/* Empty on the CPU. */
static struct tier_text format_tiers(uint64_t tiers)
{
    static const char *const names[] = {"compiled", "interpreted", "resident"};
    struct tier_text all = {""};
    char *end = all.text;
    for (size_t bit = 0; bit < sizeof names / sizeof *names; bit++) {
        if (tiers >> bit & 1)
            end = stpcpy(stpcpy(end, end == all.text ? "" : "+"), names[bit]);
    }
    return all;
}

int print_results_as_json(const struct output *outputs, size_t count, const char *device,
                          const kiln_timings *timings)
{
    put("{\"device\": ");
    int status = print_json(json_printable(device));
    put(", \"results\": {");
    for (size_t i = 0; i < count && status == EXIT_SUCCESS; i++) {
        put(i > 0 ? ", " : "");
        status = print_json_result(&outputs[i]);
    }
    if (status != EXIT_SUCCESS)
        return status;
    put("}, \"tier\": \"");
    put(format_tiers(timings->tiers).text);
    put("\", \"timings\": ");
    status = print_json(json_pack("{sf sf sf sf sf sI}", "queue_us", timings->queue_us,
                                  "compile_us", timings->compile_us, "transfer_us",
                                  timings->transfer_us, "kernel_us", timings->kernel_us, "total_us",
                                  timings->total_us, "bytes", (json_int_t)timings->bytes));
    put("}\n");
    return status;
}

void print_timings(const char *device, const kiln_timings *timings)
{
    complain("%s: %s; queue %s, compile %s, transfer %s, kernel %s, total %s%s%s", device,
             format_bytes(timings->bytes).text, format_microseconds(timings->queue_us).text,
             format_microseconds(timings->compile_us).text,
             format_microseconds(timings->transfer_us).text,
             format_microseconds(timings->kernel_us).text,
             format_microseconds(timings->total_us).text, timings->tiers ? "; " : "",
             format_tiers(timings->tiers).text);
}
