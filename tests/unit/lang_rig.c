#include "tests/unit/lang_rig.h"

#include "tests/unit/lang_promises.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static uint32_t read_numbers(char *text, int64_t numbers[LIMIT_DIMS])
{
    uint32_t count = 0;
    while (text && *text && count < LIMIT_DIMS)
        numbers[count++] = strtoll(strsep(&text, ","), NULL, 0);
    return count;
}

/* Returns whether it is a weak scalar's. */
static bool read_layout(char *text, struct layout *layout)
{
    const char *dtype = strsep(&text, ":");
    if (strcmp(dtype, "int") == 0)
        dtype = "int128";
    else if (strcmp(dtype, "float") == 0)
        dtype = "float64";
    else if (strcmp(dtype, "complex") == 0)
        dtype = "complex128";
    layout->dtype = dtype_from_name(dtype, strlen(dtype));
    if (!text)
        return true;
    layout->rank = read_numbers(strsep(&text, ":"), layout->shape);
    if (read_numbers(text, layout->strides) == 0) {
        uint64_t stride = dtype_size(layout->dtype);
        for (uint32_t d = layout->rank; d-- > 0; stride *= (uint64_t)layout->shape[d])
            layout->strides[d] = (int64_t)stride;
    }
    return false;
}

static struct plan_input read_input(const char *name, char *text)
{
    struct plan_input input = {.name = name};
    char *end = text;
    input.value.i128 = strtoll(text, &end, 0);
    input.has_value = end != text;
    input.layout.dtype = DTYPE_INT128;
    input.scalar = input.has_value || read_layout(text, &input.layout);
    return input;
}

static void pair_by_name(const struct plan_request *request, struct plan_output *outputs,
                         bool copied)
{
    for (struct plan_output *output = outputs; output < outputs + request->output_count; output++) {
        output->copied = copied;
        for (uint32_t i = 0; i < request->input_count; i++)
            output->twins |= (uint64_t)(strcmp(output->name, request->inputs[i].name) == 0) << i;
    }
}

enum status try_plan(const char *program, const char *arguments, struct plan **plan,
                     struct failure *failure)
{
    return try_plan_with(plan_create, program, arguments, plan, failure);
}

enum status try_plan_with(planner_fn *planner, const char *program, const char *arguments,
                          struct plan **plan, struct failure *failure)
{
    return try_plan_in_place(planner, program, arguments, 0, plan, failure);
}

enum status try_plan_in_place(planner_fn *planner, const char *program, const char *arguments,
                              uint64_t updated_in_place, struct plan **plan,
                              struct failure *failure)
{
    struct plan_input inputs[LIMIT_INPUTS] = {0};
    struct plan_output outputs[LIMIT_OUTPUTS] = {0};
    struct plan_request request = {program, .inputs = inputs, .outputs = outputs};
    request.updated_in_place = updated_in_place;
    char *copy = strdup(arguments);
    for (char *rest = copy; rest && *rest;) {
        char *layout = strsep(&rest, " ");
        const char *name = strsep(&layout, "=");
        if (name[0] == '>' && request.output_count < LIMIT_OUTPUTS) {
            struct plan_output *output = &outputs[request.output_count++];
            output->name = name + 1;
            if (layout)
                read_layout(layout, &output->layout);
        } else if (layout && request.input_count < LIMIT_INPUTS) {
            inputs[request.input_count++] = read_input(name, layout);
        } else if (strcmp(name, "fused") == 0) {
            request.fused_row_bytes = RIG_FUSED_ROW_BYTES;
            request.crosswise_width = 64;
        } else if (strcmp(name, "reordered") == 0) {
            inputs[request.input_count - 1].reordered = true;
        } else if (strcmp(name, "dear_passes") == 0) {
            request.pass_loads = 6000000;
        } else if (strcmp(name, "products") == 0) {
            request.prefers_products = true;
        } else if (strcmp(name, "twins") == 0 || strcmp(name, "copied") == 0) {
            pair_by_name(&request, outputs, name[0] == 'c');
        } else {
            request.copy_outputs = true;
        }
    }
    enum status status = planner(&request, plan, failure);
    free(copy);
    return status;
}

struct plan *make_plan(const char *program, const char *arguments)
{
    struct plan *plan = NULL;
    struct failure failure;
    if (try_plan(program, arguments, &plan, &failure) != STATUS_OK)
        fail_msg("%.200s: %s", program, failure.message);
    check_plan(plan);
    return plan;
}

void expect_words(const struct failure *failure, const char *words)
{
    if (!strstr(failure->message, words))
        fail_msg("\"%s\" lacks \"%s\"", failure->message, words);
}

void expect_refusal(const char *program, const char *arguments, enum status status,
                    const char *words)
{
    struct plan *plan = NULL;
    struct failure failure;
    enum status given = try_plan(program, arguments, &plan, &failure);
    if (given == STATUS_OK)
        fail_msg("%.200s was not refused", program);
    expect_words(&failure, words);
    assert_int_equal(given, status);
    assert_null(plan);
}

enum status bind_apart(const struct plan *plan, const union scalar *scalars,
                       union scalar *parameters, struct failure *failure)
{
    struct binding bindings[LIMIT_ARGUMENTS] = {0};
    for (uint32_t i = 0; i < plan->input_count + plan->output_count; i++) {
        const struct plan_argument *argument = &plan->arguments[i];
        bindings[i].memory = i;
        bindings[i].memory_size = (uint64_t)(argument->high - argument->low);
        bindings[i].offset = (uint64_t)-argument->low;
        if (argument->scalar)
            bindings[i].scalar = *scalars++;
    }
    struct plan_needs needs;
    return plan_bind(plan, bindings, 0, parameters, &needs, failure);
}

int64_t extent_of(const struct phase *phase, const struct operand *operand, uint32_t d)
{
    bool has_results = phase->skeleton == SKELETON_SEGMENTS && operand->level == LEVEL_ROW;
    return has_results && d == phase->row_rank ? phase->segments.count : phase->shape[d];
}

int64_t operand_element(const struct phase *phase, const struct operand *operand, uint64_t row,
                        uint64_t position)
{
    int64_t element = operand->offset / dtype_size(operand->dtype);
    int64_t rest = (int64_t)(row * phase->width + position);
    for (uint32_t d = phase->rank; d-- > 0; rest /= phase->shape[d]) {
        /* The last position stands for the last segment. */
        int64_t at = rest % phase->shape[d], last = extent_of(phase, operand, d) - 1;
        element += (at == phase->shape[d] - 1 ? last : MIN(at, last)) * operand->strides[d];
    }
    return element;
}

struct area tile_area(const struct phase *phase, const struct tiling *tiling, uint64_t tile,
                      uint64_t slack)
{
    uint64_t down = tiling->rows_first ? tile % tiling->row_tiles : tile / tiling->width_tiles;
    uint64_t along = tiling->rows_first ? tile / tiling->row_tiles : tile % tiling->width_tiles;
    struct area area = {.top = down * tiling->tile_rows, .left = along * tiling->tile_width};
    area.bottom = MIN(area.top + tiling->tile_rows, phase->rows);
    area.right = MIN(area.left + tiling->tile_width + slack, phase->width);
    return area;
}

uint32_t draw(uint32_t limit)
{
    static unsigned short state[3] = {1, 2, 3};
    return (uint32_t)nrand48(state) % limit;
}
