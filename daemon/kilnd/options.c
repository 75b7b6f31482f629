#include "daemon/kilnd/options.h"

#include "daemon/common/number.h"
#include "daemon/kilnd/peer.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char options_help[] =
    "Usage: kilnd [OPTION]...\n"
    "Keeps devices warm, and runs array programs and operators on them for other processes.\n"
    "Stays in the foreground and logs to standard error.\n"
    "\n"
    "  --socket PATH        where to listen (default: $KILN_SOCKET, else\n"
    "                       $XDG_RUNTIME_DIR/kiln.sock, else /tmp/kiln-UID/kiln.sock)\n"
    "  --device LIST        any of cpu, cuda:N and GPUs' UUIDs, with commas between\n"
    "                       (default: every GPU and the CPU)\n"
    "  --cache-dir DIR      for compiled kernels (default: $XDG_CACHE_HOME/kiln, else\n"
    "                       ~/.cache/kiln)\n"
    "  --policy FILE        tuning policies that override the shipped ones\n"
    "  --threads N          threads of the CPU worker (default: one for each core)\n"
    "  --spin-us N          how long an idle worker polls before it sleeps (default: 200)\n"
    "  --slice-bytes N      the most that one launch moves; takes K, M or G\n"
    "  --idle-exit SECONDS  exit after so long with no connection and no named array\n"
    "  --drain-seconds N    how long calls in flight may take when it stops (default: 10)\n"
    "  --reserve DEV=GROUP  keep a device for that group's members; may be repeated\n"
    "  --export WHO         who may export their device memory, as to PyTorch: nobody,\n"
    "                       all, or self, which is this user and root (default: self)\n"
    "  --hang-seconds N     replace a worker that is stuck for so long (default: 30)\n"
    "  --refuse-seconds N   refuse a program that faults alone for so long (default: 600)\n"
    "  --max-cache-bytes N  the most that --cache-dir keeps (default: 1G)\n"
    "  --help, --version\n";

enum {
    DEFAULT_DRAIN_SECONDS = 10,
    DEFAULT_REFUSE_SECONDS = 600,
    FIRST_QUOTA_LETTER = 256,
};

static const struct option known_options[] = {
    {"socket", required_argument, NULL, 's'},
    {"device", required_argument, NULL, 'd'},
    {"cache-dir", required_argument, NULL, 'c'},
    {"policy", required_argument, NULL, 'p'},
    {"threads", required_argument, NULL, 't'},
    {"spin-us", required_argument, NULL, 'u'},
    {"slice-bytes", required_argument, NULL, 'b'},
    {"idle-exit", required_argument, NULL, 'i'},
    {"drain-seconds", required_argument, NULL, 'D'},
    {"reserve", required_argument, NULL, 'R'},
    {"export", required_argument, NULL, 'E'},
    {"hang-seconds", required_argument, NULL, 'H'},
    {"refuse-seconds", required_argument, NULL, 'F'},
    {"max-cache-bytes", required_argument, NULL, 'C'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
};

enum {
    KNOWN_OPTIONS = sizeof known_options / sizeof *known_options
};

static bool spells_gpu(const char *name)
{
    if (strncmp(name, "cuda:", 5) == 0)
        return name[5] && !name[5 + strspn(name + 5, "0123456789")];
    return strncmp(name, "GPU-", 4) == 0 || strncmp(name, "MIG-", 4) == 0;
}

static enum status add_device(struct options *options, const char *text, int length,
                              struct failure *failure)
{
    char name[DEVICE_NAME_BYTES];
    (void)snprintf(name, sizeof name, "%.*s", length, text);

    if (strcmp(name, "cpu") == 0) {
        options->serves_cpu = true;
        return STATUS_OK;
    }
    if (length >= DEVICE_NAME_BYTES || !spells_gpu(name))
        return fail(failure, STATUS_INVALID, "--device takes cpu, cuda:N or a UUID, not '%.*s'",
                    length, text);
    if (options->gpu_count == MAX_DEVICES)
        return fail(failure, STATUS_LIMIT, "--device names more than %d GPUs", MAX_DEVICES);
    memcpy(options->gpus[options->gpu_count++], name, sizeof name);
    return STATUS_OK;
}

static enum status add_devices(struct options *options, const char *list, struct failure *failure)
{
    for (;;) {
        size_t length = strcspn(list, ",");
        enum status status = add_device(options, list, (int)length, failure);
        if (status || !list[length])
            return status;
        list += length + 1;
    }
}

static enum status add_reservation(struct options *options, const char *text,
                                   struct failure *failure)
{
    const char *equals = strchr(text, '=');
    if (!equals || equals == text || equals - text >= DEVICE_NAME_BYTES)
        return fail(failure, STATUS_INVALID, "--reserve takes DEVICE=GROUP, not '%s'", text);
    if (options->reservation_count == MAX_DEVICES)
        return fail(failure, STATUS_LIMIT, "--reserve may be given %d times", MAX_DEVICES);

    struct reservation *reservation = &options->reservations[options->reservation_count++];
    memcpy(reservation->device, text, (size_t)(equals - text));
    reservation->group = equals + 1;
    return group_find(reservation->group, &reservation->gid, failure);
}

static enum status set_exporters(struct options *options, const char *who, struct failure *failure)
{
    if (strcmp(who, "nobody") == 0)
        options->exporters = EXPORTERS_NOBODY;
    else if (strcmp(who, "self") == 0)
        options->exporters = EXPORTERS_SELF;
    else if (strcmp(who, "all") == 0)
        options->exporters = EXPORTERS_ALL;
    else
        return fail(failure, STATUS_INVALID, "--export takes nobody, self or all, not '%s'", who);
    return STATUS_OK;
}

static enum status set_cache_dir(struct options *options, const char *folder, const char *suffix,
                                 struct failure *failure)
{
    if (snprintf(options->cache_dir, PATH_MAX, "%s%s", folder, suffix) >= PATH_MAX)
        return fail(failure, STATUS_LIMIT, "the cache folder's path is too long");
    return STATUS_OK;
}

static enum status set_default_cache_dir(struct options *options, struct failure *failure)
{
    const char *cache = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (cache && *cache == '/')
        return set_cache_dir(options, cache, "/kiln", failure);
    return home && *home ? set_cache_dir(options, home, "/.cache/kiln", failure) : STATUS_OK;
}

static enum status apply(struct options *options, int letter, const char *value,
                         struct failure *failure)
{
    uint64_t number;
    if (letter >= FIRST_QUOTA_LETTER)
        return quotas_parse_flag(&options->limits.quotas, (uint32_t)letter - FIRST_QUOTA_LETTER,
                                 value, failure);
    switch (letter) {
    case 's':
        options->socket = value;
        return STATUS_OK;
    case 'd':
        return add_devices(options, value, failure);
    case 'c':
        return set_cache_dir(options, value, "", failure);
    case 'p':
        options->policy = value;
        if (access(value, R_OK) != 0)
            return fail(failure, STATUS_INVALID, "cannot read the policy file %s: %m", value);
        return STATUS_OK;
    case 't':
        options->threads = value;
        return number_parse("--threads", value, 0, 1024, &number, failure);
    case 'u':
        options->spin_us = value;
        return number_parse("--spin-us", value, 0, 1000000, &number, failure);
    case 'b':
        options->slice_bytes = value;
        return number_parse_size("--slice-bytes", value, 1, UINT64_C(1) << 40, &number, failure);
    case 'i':
        return number_parse("--idle-exit", value, 1, UINT32_MAX, &options->idle_exit_seconds,
                            failure);
    case 'D':
        return number_parse("--drain-seconds", value, 0, UINT32_MAX, &options->drain_seconds,
                            failure);
    case 'R':
        return add_reservation(options, value, failure);
    case 'E':
        return set_exporters(options, value, failure);
    case 'H':
        return number_parse("--hang-seconds", value, 0, 86400, &options->limits.hang_seconds,
                            failure);
    case 'F':
        return number_parse("--refuse-seconds", value, 0, UINT32_MAX, &options->refuse_seconds,
                            failure);
    case 'C':
        return number_parse_size("--max-cache-bytes", value, 0, INT64_MAX,
                                 &options->limits.cache_bytes, failure);
    case 'h':
        options->wants_help = true;
        return STATUS_OK;
    default:
        options->wants_version = true;
        return STATUS_OK;
    }
}

enum status options_parse(struct options *options, int argc, char **argv, struct failure *failure)
{
    struct option all_options[KNOWN_OPTIONS + QUOTA_FLAG_COUNT + 1] = {0};
    memcpy(all_options, known_options, sizeof known_options);
    for (uint32_t flag = 0; flag < QUOTA_FLAG_COUNT; flag++)
        all_options[KNOWN_OPTIONS + flag] = (struct option){
            quota_flag_name(flag) + 2, required_argument, NULL, FIRST_QUOTA_LETTER + (int)flag};

    *options = (struct options){.refuse_seconds = DEFAULT_REFUSE_SECONDS,
                                .drain_seconds = DEFAULT_DRAIN_SECONDS};
    board_settings_init(&options->limits);
    enum status status = set_default_cache_dir(options, failure);

    while (!status) {
        const char *word = argv[optind];
        int index = -1;
        int letter = getopt_long(argc, argv, "+:h", all_options, &index);
        if (letter == -1)
            break;
        if (letter == ':')
            return fail(failure, STATUS_INVALID, "%s needs a value", word);
        /* An abbreviation would stop working once a later flag began in the same way. */
        if (letter == '?' ||
            (index >= 0 && strcspn(word + 2, "=") != strlen(all_options[index].name)))
            return fail(failure, STATUS_INVALID, "unknown option '%s'", word);
        status = apply(options, letter, optarg, failure);
    }
    if (!status && optind < argc)
        return fail(failure, STATUS_INVALID, "unexpected argument '%s'", argv[optind]);
    if (!options->serves_cpu && !options->gpu_count)
        options->serves_cpu = options->serves_every_gpu = true;
    return status;
}
