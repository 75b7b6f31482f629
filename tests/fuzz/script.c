#include "tests/fuzz/script.h"

#include "proto/failure.h"

#include <ctype.h>
#include <dirent.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#undef fail /* cmocka has one too */
#include <cmocka.h>

enum {
    HEADER_BYTES = 2,
    MAX_TEXT_BYTES = 160,
    MAX_STEPS = 256,
};

bool script_next(const uint8_t **script, size_t *size, struct script_step *step)
{
    const uint8_t *header = *script;
    if (*size < HEADER_BYTES)
        return false;
    *step = (struct script_step){header[0] % CLIENT_COUNT, header[0] / CLIENT_COUNT % ACTION_COUNT,
                                 header + HEADER_BYTES, MIN(header[1], *size - HEADER_BYTES)};
    *script += HEADER_BYTES + step->length;
    *size -= HEADER_BYTES + step->length;
    return true;
}

uint64_t step_number(const struct script_step *step, size_t index)
{
    if (2 * index + 1 >= step->length)
        return 0;
    uint64_t bits = step->bytes[2 * index] | (uint64_t)step->bytes[2 * index + 1] << 8;
    return ((bits & 0x7ff) - (bits & 0x800)) << 4 * (bits >> 12);
}

static uint64_t changed_number(struct dice *dice, uint64_t number)
{
    uint64_t power = (uint64_t)1 << roll(dice, 64);
    const uint64_t choices[] = {0,          1,     number + 1, number - 1, -number,
                                number * 2, power, power - 1,  -power,     roll(dice, 20),
                                number / 2, -1ULL};
    return PICK(dice, choices);
}

static void change_text(const ProtobufCFieldDescriptor *field, char **text)
{
    char *changed = calloc(MAX_TEXT_BYTES + 1, 1);
    size_t length = *text ? strnlen(*text, MAX_TEXT_BYTES) : 0;
    if (length)
        memcpy(changed, *text, length);
    changed[LLVMFuzzerMutate((uint8_t *)changed, MAX(length, 1), MAX_TEXT_BYTES)] = '\0';
    if (*text != field->default_value)
        free(*text);
    *text = changed;
}

static void change_field(struct dice *dice, ProtobufCMessage *message);

static void change_value(struct dice *dice, const ProtobufCFieldDescriptor *field, void *value)
{
    ProtobufCMessage **inner = value;
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        if (!*inner)
            *inner = protobuf_c_message_unpack(field->descriptor, NULL, 0, NULL);
        change_field(dice, *inner);
        break;
    case PROTOBUF_C_TYPE_STRING:
        change_text(field, value);
        break;
    case PROTOBUF_C_TYPE_BOOL:
        *(protobuf_c_boolean *)value ^= 1;
        break;
    case PROTOBUF_C_TYPE_UINT32:
        *(uint32_t *)value = (uint32_t)changed_number(dice, *(uint32_t *)value);
        break;
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_SINT64:
        *(uint64_t *)value = changed_number(dice, *(uint64_t *)value);
        break;
    default:
        break;
    }
}

/* Leaves the kind of a request as it is. Every repeated field has items of eight bytes. */
static void change_field(struct dice *dice, ProtobufCMessage *message)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (type->n_fields == 0)
        return;
    const ProtobufCFieldDescriptor *field = &type->fields[roll(dice, type->n_fields)];
    void *quantifier = (char *)message + field->quantifier_offset;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        field = protobuf_c_message_descriptor_get_field(type, *(uint32_t *)quantifier);
    if (!field)
        return;
    void *value = (char *)message + field->offset;
    if (field->label != PROTOBUF_C_LABEL_REPEATED) {
        change_value(dice, field, value);
        return;
    }
    uint64_t **items = value;
    size_t *count = quantifier;
    size_t index = roll(dice, 8) || !*count ? roll(dice, MAX(*count, 1)) : *count;
    if (index == *count) {
        *items = reallocarray(*items, ++*count, sizeof **items);
        (*items)[index] = 0;
    }
    change_value(dice, field, &(*items)[index]);
}

/* Gives the length of the step, which it writes to `out`, or 0. */
static size_t change_packet(struct dice *dice, const ProtobufCMessageDescriptor *type,
                            const struct script_step *step, uint8_t *out)
{
    ProtobufCMessage *message = protobuf_c_message_unpack(type, NULL, step->length, step->bytes);
    if (!message)
        return 0;
    change_field(dice, message);
    size_t length = protobuf_c_message_get_packed_size(message);
    if (length <= UINT8_MAX) {
        out[0] = step->bytes[-HEADER_BYTES];
        out[1] = (uint8_t)protobuf_c_message_pack(message, out + HEADER_BYTES);
    }
    protobuf_c_message_free_unpacked(message, NULL);
    return length <= UINT8_MAX ? HEADER_BYTES + length : 0;
}

size_t script_mutate(const ProtobufCMessageDescriptor *type, uint8_t *script, size_t size,
                     size_t max_size, unsigned seed)
{
    struct dice dice = dice_of(&seed, sizeof seed);
    struct script_step steps[MAX_STEPS];
    size_t count = 0;
    const uint8_t *rest = script;
    for (size_t left = size; count < MAX_STEPS && script_next(&rest, &left, &steps[count]);)
        count++;
    uint64_t way = roll(&dice, 8);
    if (count == 0 || way == 0)
        return LLVMFuzzerMutate(script, size, max_size);

    const struct script_step *step = &steps[roll(&dice, count)];
    uint8_t *start = script + (step->bytes - script) - HEADER_BYTES;
    size_t replaced = HEADER_BYTES + step->length;
    uint8_t made[HEADER_BYTES + UINT8_MAX];
    size_t length = 0;
    if (way == 1 || way == 2) {
        step = &steps[roll(&dice, count)];
        length = HEADER_BYTES + step->length;
        memcpy(made, step->bytes - HEADER_BYTES, length);
        made[0] ^= roll(&dice, 4) == 0;
        replaced = 0;
    } else if (way > 3 && step->action < SENDING_ACTIONS) {
        length = change_packet(&dice, type, step, made);
    } else if (way > 3 && step->length >= 2) {
        size_t index = roll(&dice, step->length / 2);
        uint16_t number = (uint16_t)changed_number(&dice, step_number(step, index));
        memcpy(start + HEADER_BYTES + 2 * index, &number, sizeof number);
        return size;
    }
    if (size - replaced + length > max_size)
        return size;
    memmove(start + length, start + replaced, size - (size_t)(start - script) - replaced);
    memcpy(start, made, length);
    return size - replaced + length;
}

void check_refusal(uint32_t status, const char *message)
{
    assert_int_not_equal(status, STATUS_OK);
    assert_in_range(strnlen(message, FAILURE_MESSAGE_BYTES), 1, FAILURE_MESSAGE_BYTES - 1);
    while (*message && !iscntrl((unsigned char)*message))
        message++;
    assert_string_equal(message, "");
}

int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}
