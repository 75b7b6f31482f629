#include "daemon/common/quota.h"

#include "daemon/common/number.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum measure {
    COUNT,
    BYTES,
    SHARE_OF_MEMORY /* bytes, or a percentage */
};

#define FLAGS(name)                   \
    {                                 \
        "--user-" name, "--max-" name \
    }

static const struct {
    const char *flags[2];
    const char *unit;
    enum measure measure;
    const char *defaults[2];
} KINDS[QUOTA_COUNT] = {
    [QUOTA_CONNECTIONS] = {FLAGS("connections"), "connections", COUNT, {"2048", "8192"}},
    /* A worker maps each buffer and each stream, and Linux allows it 65,530 mappings. */
    [QUOTA_BUFFERS] = {FLAGS("buffers"), "buffers", COUNT, {"8192", "32768"}},
    [QUOTA_NAMES] = {FLAGS("names"), "named arrays", COUNT, {"4096", "32768"}},
    [QUOTA_HOST_BYTES] = {FLAGS("host-bytes"),
                          "bytes of host buffers",
                          SHARE_OF_MEMORY,
                          {"25%", "80%"}},
    [QUOTA_DEVICE_BYTES] = {FLAGS("device-bytes"),
                            "bytes of device memory",
                            SHARE_OF_MEMORY,
                            {"50%", "95%"}},
    [QUOTA_STREAMS] = {FLAGS("streams"), "streams", COUNT, {"4096", "16384"}},
    [QUOTA_CALLS] = {FLAGS("calls"), "queued calls", COUNT, {"65536", "262144"}},
    [QUOTA_COMPILES] = {FLAGS("compiles"), "compiles in progress", COUNT, {"1024", "4096"}},
    [QUOTA_PLAN_BYTES] = {FLAGS("plan-bytes"), "bytes of prepared plans", BYTES, {"256M", "2G"}},
};

const char *quota_flag_name(uint32_t flag)
{
    return KINDS[flag / 2].flags[flag % 2];
}

static enum status parse_percentage(const char *option, const char *text, uint64_t *percent,
                                    struct failure *failure)
{
    char digits[8];
    (void)snprintf(digits, sizeof digits, "%.*s", (int)strlen(text) - 1, text);
    if (strlen(text) > sizeof digits || number_parse(option, digits, 0, 100, percent, failure))
        return fail(failure, STATUS_INVALID,
                    "%s takes a size, or a whole percentage up to 100%%, not '%s'", option, text);
    return STATUS_OK;
}

static enum status parse_limit(uint32_t flag, const char *text, struct quota_limit *limit,
                               struct failure *failure)
{
    const char *option = quota_flag_name(flag);
    enum measure measure = KINDS[flag / 2].measure;
    limit->is_percentage = measure == SHARE_OF_MEMORY && *text && text[strlen(text) - 1] == '%';
    if (limit->is_percentage)
        return parse_percentage(option, text, &limit->amount, failure);
    if (measure == COUNT)
        return number_parse(option, text, 0, UINT32_MAX, &limit->amount, failure);
    return number_parse_size(option, text, 0, INT64_MAX, &limit->amount, failure);
}

static struct quota_limit *limit_of(struct quotas *quotas, uint32_t flag)
{
    return flag % 2 ? &quotas->in_all[flag / 2] : &quotas->per_user[flag / 2];
}

void quotas_init(struct quotas *quotas)
{
    struct failure unused;
    *quotas = (struct quotas){0};
    for (uint32_t flag = 0; flag < QUOTA_FLAG_COUNT; flag++)
        parse_limit(flag, KINDS[flag / 2].defaults[flag % 2], limit_of(quotas, flag), &unused);
}

enum status quotas_parse_flag(struct quotas *quotas, uint32_t flag, const char *text,
                              struct failure *failure)
{
    limit_of(quotas, flag)->is_given = true;
    return parse_limit(flag, text, limit_of(quotas, flag), failure);
}

void quotas_print_help(FILE *to)
{
    (void)fputs(
        "\nQuotas for each user and in all, with their defaults. Sizes take K, M, G or T.\n", to);
    for (uint32_t i = 0; i < QUOTA_COUNT; i++)
        (void)fprintf(to, "  %-19s %-6s %-18s %-7s %s\n", KINDS[i].flags[0], KINDS[i].defaults[0],
                      KINDS[i].flags[1], KINDS[i].defaults[1], KINDS[i].unit);
}

bool uid_is_administrator(uint32_t uid)
{
    return uid == 0 || uid == geteuid();
}

static uint64_t resolve(const struct quota_limit *limit, uint64_t memory_bytes)
{
    if (!limit->is_percentage)
        return limit->amount;
    return memory_bytes ? memory_bytes * limit->amount / 100 : INT64_MAX;
}

struct allowance quota_allowance(const struct quotas *quotas, enum quota quota, uint32_t uid,
                                 uint64_t memory_bytes)
{
    /* A personal daemon's owner has no other users to leave memory for. */
    const struct quota_limit *own = &quotas->per_user[quota];
    bool is_exempt = own->is_percentage && !own->is_given && uid_is_administrator(uid);
    return (struct allowance){quota, is_exempt ? UINT64_MAX : resolve(own, memory_bytes),
                              resolve(&quotas->in_all[quota], memory_bytes)};
}

enum status allowance_refuse(const struct allowance *allowance, uint64_t held_by_user,
                             uint64_t held_by_all, uint64_t amount, struct failure *failure)
{
    bool in_all = quota_has_room(allowance->per_user, held_by_user, amount);
    return fail(failure, STATUS_LIMIT,
                "%s may have at most %" PRIu64 " %s (kilnd %s); %s %" PRIu64
                ", and this needs %" PRIu64 " more",
                in_all ? "all users together" : "a user",
                in_all ? allowance->in_all : allowance->per_user, KINDS[allowance->quota].unit,
                KINDS[allowance->quota].flags[in_all], in_all ? "they have" : "you have",
                in_all ? held_by_all : held_by_user, amount);
}
