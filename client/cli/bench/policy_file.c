#include "client/cli/bench/policy_file.h"

#include "client/cli/atomic_file.h"
#include "client/cli/json.h"
#include "client/cli/report.h"
#include "proto/json_file.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static int save(const struct policy_file *file, bool commit)
{
    struct atomic_file *atomic = NULL;
    int fd;
    int error = atomic_file_open(file->path, &atomic, &fd);
    if (!error) {
        errno = ENOSPC; /* what a short write means */
        if (json_dumpfd(file->root, fd, JSON_INDENT(1)) != 0 || write(fd, "\n", 1) != 1)
            error = errno;
        if (close(fd) != 0 && !error)
            error = errno;
    }
    if (!error && commit)
        error = atomic_file_commit(atomic);
    atomic_file_free(atomic);
    return error ? failed("cannot write %s: %s", file->path, strerror(error)) : EXIT_SUCCESS;
}

int policy_file_open(struct policy_file *file, const char *path)
{
    *file = (struct policy_file){.path = path};
    struct failure failure;
    enum status status = json_file_load(file->path, &file->root, &failure);

    file->existed = status == STATUS_OK;
    if (status == STATUS_NOT_FOUND)
        file->root = json_pack("{s:i, s:[]}", "kiln_policy", POLICY_FORMAT, "policies");
    else if (status)
        return failed("%s: %s", file->path, failure.message);
    if (json_integer_value(json_object_get(file->root, "kiln_policy")) != POLICY_FORMAT ||
        !json_is_array(json_object_get(file->root, "policies")))
        return failed("%s is not a policy file of format %d; name another with -o", file->path,
                      POLICY_FORMAT);
    return save(file, false);
}

int policy_file_choose(struct policy_file *file, const char *card)
{
    json_t *policies = json_object_get(file->root, "policies");

    for (size_t i = 0; !file->policy && i < json_array_size(policies); i++) {
        const char *target = text_of(json_array_get(policies, i), "for");
        if (target && strcmp(target, card) == 0)
            file->policy = json_array_get(policies, i);
    }
    if (!file->policy) {
        file->policy = json_pack("{s:s, s:s+, s:{}, s:[]}", "for", card, "origin", "measured on ",
                                 card, "tuned", "rules");
        if (json_array_insert_new(policies, 0, file->policy) != 0)
            return failed("out of memory");
    }
    if (!json_is_object(json_object_get(file->policy, "tuned")))
        json_object_set_new(file->policy, "tuned", json_object());
    return EXIT_SUCCESS;
}

bool policy_file_has(const struct policy_file *file, const char *name)
{
    return json_object_get(json_object_get(file->policy, "tuned"), name) != NULL;
}

static bool is_rule_of(const json_t *rule, const struct family *family)
{
    return strcmp(text_of(rule, "skeleton"), family->skeleton) == 0 &&
           json_integer_value(json_object_get(rule, "element")) ==
               (json_int_t)kiln_dtype_size(family->dtype) &&
           json_integer_value(json_object_get(rule, "inputs")) ==
               (family->or_more ? 0 : family->inputs);
}

/* The rule for one measured size covers sizes about halfway to the next. NULL if out of memory. */
static json_t *rule_at(const struct family *family, size_t point, const char *variant)
{
    bool last = point + 1 == SEARCH_POINTS;
    bool by_width = family->by_rows && point > 0;
    size_t size = kiln_dtype_size(family->dtype);
    uint64_t reach =
        2 * (by_width ? trials_row_bytes(point) : trials_elements(family, point) * size);
    if (!last && !family->by_rows && reach >= trials_elements(family, point + 1) * size)
        reach = reach / 4 * 3;
    return json_pack("{s:s, s:I, s:o*, s:o*, s:s}", "skeleton", family->skeleton, "element",
                     (json_int_t)size, "inputs",
                     family->or_more ? NULL : json_integer(family->inputs),
                     by_width ? "max_row_bytes" : "max_bytes",
                     last ? NULL : json_integer((json_int_t)reach), "variant", variant);
}

/* Rules for an exact number of inputs go first, since the first rule that matches is used. */
int policy_file_record(struct policy_file *file, const struct family *family, const char *name,
                       const struct candidate best[SEARCH_POINTS])
{
    json_t *rules = json_object_get(file->policy, "rules");
    int error = 0;

    for (size_t i = json_array_size(rules); i-- > 0;) {
        if (is_rule_of(json_array_get(rules, i), family))
            json_array_remove(rules, i);
    }
    size_t at = family->or_more ? json_array_size(rules) : 0;
    for (size_t point = 0; point < SEARCH_POINTS; point++) {
        bool last_of_kind = point + 1 == SEARCH_POINTS || (family->by_rows && point == 0);
        if (last_of_kind || strcmp(best[point].text, best[point + 1].text) != 0)
            error |= json_array_insert_new(rules, at++, rule_at(family, point, best[point].text));
    }
    error |= json_object_set_new(json_object_get(file->policy, "tuned"), name, json_true());
    return error ? failed("out of memory") : save(file, true);
}

void policy_file_close(struct policy_file *file)
{
    json_decref(file->root);
}
