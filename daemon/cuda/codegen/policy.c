#include "daemon/cuda/codegen/policy.h"

#include "daemon/cuda/codegen/embedded.h"
#include "proto/json_file.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A condition of 0 holds for any phase. */
struct rule {
    enum skeleton skeleton;
    json_int_t element;
    json_int_t inputs;
    json_int_t max_bytes;
    json_int_t max_row_bytes;
    struct variant variant;
};

struct policy {
    uint32_t architecture;
    size_t count;
    struct rule *rules;
};

const char *skeleton_name(enum skeleton skeleton)
{
    static const char *const names[SKELETON_COUNT] = {
        [SKELETON_MAP] = "map",           [SKELETON_STRIDED_MAP] = "strided_map",
        [SKELETON_REDUCE] = "reduce",     [SKELETON_ROWS] = "rows",
        [SKELETON_COLUMNS] = "columns",   [SKELETON_ROW_PROGRAM] = "row_program",
        [SKELETON_ROUTINE] = "routine",   [SKELETON_TRANSPOSE] = "transpose",
        [SKELETON_SCATTER] = "scatter",   [SKELETON_SELECT] = "select",
        [SKELETON_SEGMENTS] = "segments", [SKELETON_PAIRS] = "pairs",
    };
    return names[skeleton];
}

static enum status read_rule(json_t *json, struct rule *rule, struct failure *failure)
{
    const char *skeleton, *variant;
    json_error_t error;

    *rule = (struct rule){.variant = variant_default};
    if (json_unpack_ex(json, &error, JSON_STRICT, "{s:s, s?I, s?I, s?I, s?I, s:s}", "skeleton",
                       &skeleton, "element", &rule->element, "inputs", &rule->inputs, "max_bytes",
                       &rule->max_bytes, "max_row_bytes", &rule->max_row_bytes, "variant",
                       &variant))
        return fail(failure, STATUS_INVALID, "%s", error.text);
    if (rule->element < 0 || rule->inputs < 0 || rule->max_bytes < 0 || rule->max_row_bytes < 0)
        return fail(failure, STATUS_INVALID,
                    "element, inputs, max_bytes and max_row_bytes cannot be negative");
    while (strcmp(skeleton_name(rule->skeleton), skeleton) != 0) {
        if (++rule->skeleton == SKELETON_ROUTINE)
            return fail(failure, STATUS_INVALID,
                        "a skeleton is map, strided_map, transpose, select, reduce, rows, columns, "
                        "pairs, segments or row_program, not '%s'",
                        skeleton);
    }
    return variant_apply(&rule->variant, variant, failure);
}

/* Rules for other cards are checked as well, so that a mistake shows wherever the file is used. */
static enum status read_rules(struct policy *policy, json_t *rules, const char *target, bool apply,
                              struct failure *failure)
{
    if (!json_is_array(rules))
        return fail(failure, STATUS_INVALID, "the rules for %s are not a list", target);
    struct rule *grown =
        reallocarray(policy->rules, policy->count + json_array_size(rules) + 1, sizeof *grown);
    if (!grown)
        return fail_no_memory(failure);
    policy->rules = grown;

    for (size_t i = 0; i < json_array_size(rules); i++) {
        struct failure cause;
        struct rule *rule = &policy->rules[policy->count];
        enum status status = read_rule(json_array_get(rules, i), rule, &cause);
        if (!status && apply && rule->variant.algorithm == ALGORITHM_BULK &&
            policy->architecture < 90)
            status = fail(&cause, STATUS_INVALID, "the bulk algorithm needs sm_90 or later");
        if (status)
            return fail(failure, status, "rule %zu for %s: %s", i + 1, target, cause.message);
        policy->count += apply;
    }
    return STATUS_OK;
}

/* Takes `root`. With no `card`, every policy in it applies. */
static enum status read_policies(struct policy *policy, json_t *root, const char *card,
                                 struct failure *failure)
{
    json_t *format = json_object_get(root, "kiln_policy");
    json_t *policies = json_object_get(root, "policies");
    char architecture[16];
    enum status status = STATUS_OK;

    snprintf(architecture, sizeof architecture, "sm_%u", policy->architecture);
    if (json_is_integer(format) && json_integer_value(format) > POLICY_FORMAT)
        status = fail(failure, STATUS_INVALID, "it has format %lld, which needs a newer Kiln",
                      json_integer_value(format));
    else if (json_integer_value(format) != POLICY_FORMAT || !json_is_array(policies))
        status = fail(failure, STATUS_INVALID,
                      "it lacks \"kiln_policy\": 1 or the list \"policies\"; kiln tune writes one");

    for (size_t i = 0; !status && i < json_array_size(policies); i++) {
        const char *target;
        json_t *rules;
        json_error_t error;
        if (json_unpack_ex(json_array_get(policies, i), &error, 0, "{s:s, s:o}", "for", &target,
                           "rules", &rules))
            status = fail(failure, STATUS_INVALID, "policy %zu: %s", i + 1, error.text);
        else
            status = read_rules(
                policy, rules, target,
                !card || strcmp(target, card) == 0 || strcmp(target, architecture) == 0, failure);
    }
    json_decref(root);
    return status;
}

static enum status read_file(struct policy *policy, const char *path, const char *card,
                             struct failure *failure)
{
    struct failure cause;
    json_t *root;
    enum status status = json_file_load(path, &root, &cause);
    if (!status)
        status = read_policies(policy, root, card, &cause);
    return status ? fail(failure, status, "policy file %s: %s", path, cause.message) : STATUS_OK;
}

/* An architecture with no policy of its own takes that of the nearest one before it. */
static enum status read_shipped(struct policy *policy, struct failure *failure)
{
    const char *text = NULL;
    unsigned long nearest = 0;
    for (const struct embedded_file *file = embedded_policies; file->name; file++) {
        unsigned long architecture = strtoul(file->name + strlen("kernels/policies/sm_"), NULL, 10);
        if (architecture <= policy->architecture && architecture > nearest) {
            nearest = architecture;
            text = file->text;
        }
    }
    if (!text)
        return fail(failure, STATUS_DEVICE, "the GPU is sm_%u, and Kiln needs sm_75 or later",
                    policy->architecture);
    return read_policies(policy, json_loads(text, 0, NULL), NULL, failure);
}

enum status policy_load(uint32_t architecture, const char *card, const char *path,
                        struct policy **policy, struct failure *failure)
{
    struct policy *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return fail_no_memory(failure);
    loaded->architecture = architecture;

    enum status status = path ? read_file(loaded, path, card, failure) : STATUS_OK;
    if (!status)
        status = read_shipped(loaded, failure);
    if (status)
        policy_free(loaded);
    else
        *policy = loaded;
    return status;
}

void policy_free(struct policy *policy)
{
    if (policy)
        free(policy->rules);
    free(policy);
}

struct variant policy_choose(const struct policy *policy, const struct policy_key *key)
{
    for (const struct rule *rule = policy->rules; rule < policy->rules + policy->count; rule++) {
        if (rule->skeleton == key->skeleton && (!rule->element || rule->element == key->element) &&
            (!rule->inputs || rule->inputs == key->inputs) &&
            (!rule->max_bytes || key->bytes <= (uint64_t)rule->max_bytes) &&
            (!rule->max_row_bytes || key->row_bytes <= (uint64_t)rule->max_row_bytes))
            return rule->variant;
    }
    return variant_default;
}
