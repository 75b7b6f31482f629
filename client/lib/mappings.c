#include "client/lib/mappings.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Of an entry in /proc/self/pagemap. */
enum {
    FILE_OR_SHARED_BIT = 61,
    PRESENT_BIT = 63
};

bool mappings_is_private(const void *address)
{
    uint64_t entry = 0;
    int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    (void)*(const volatile char *)address; /* a page that was never touched has no entry */
    uintptr_t page = (uintptr_t)address / (uintptr_t)getpagesize();
    (void)!pread(fd, &entry, sizeof entry, (off_t)(page * sizeof entry));
    close(fd);
    return entry >> PRESENT_BIT & 1 && !(entry >> FILE_OR_SHARED_BIT & 1);
}

/* The line is "LOW-HIGH rwxs OFFSET MAJOR:MINOR INODE PATH". */
static struct mapped_range parse_mapping(char *line)
{
    struct mapped_range mapping = {0};
    mapping.low = strtoull(line, &line, 16);
    mapping.high = strtoull(line + 1, &line, 16);
    mapping.shift = strtoull(line + strlen(" rwxs"), &line, 16) - mapping.low;
    mapping.device = strtoull(line, &line, 16) << 32;
    mapping.device |= strtoull(line + 1, &line, 16);
    mapping.inode = strtoull(line, &line, 10);
    mapping.is_device_memory = strstr(line, "/memfd:kiln-device");
    return mapping;
}

static void note_mapping(struct mapped_range *range, const struct mapped_range *mapping)
{
    if (!mapping->inode || mapping->high <= range->low || range->high <= mapping->low)
        return;
    range->is_scattered |=
        range->inode && (range->inode != mapping->inode || range->device != mapping->device ||
                         range->shift != mapping->shift);
    range->device = mapping->device;
    range->inode = mapping->inode;
    range->shift = mapping->shift;
    range->is_device_memory |= mapping->is_device_memory;
}

void mappings_locate(struct mapped_range *ranges, size_t count)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, maps) > 0) {
        struct mapped_range mapping = parse_mapping(line);
        for (size_t i = 0; i < count; i++)
            note_mapping(&ranges[i], &mapping);
    }
    free(line);
    (void)fclose(maps);
}
