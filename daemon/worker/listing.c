#include "daemon/worker/listing.h"

#include "daemon/operators/table.h"
#include "daemon/worker/worker.h"

#include <stdlib.h>

/* An operator's message, with all that it points to. */
struct description {
    Wire__Operator message;
    Wire__Parameter parameters[OPERATOR_MAX_PARAMETERS + OPERATOR_MAX_OUTPUTS];
    Wire__Parameter *parameter_list[OPERATOR_MAX_PARAMETERS + OPERATOR_MAX_OUTPUTS];
    struct phrase dtypes[OPERATOR_MAX_PARAMETERS];
    struct phrase shapes[OPERATOR_MAX_PARAMETERS];
    Wire__Form forms[OPERATOR_MAX_FORMS + 1];
    Wire__Form *form_list[OPERATOR_MAX_FORMS + 1];
};

struct listing {
    struct task task;
    struct worker *worker;
    struct stream *stream;             /* NULL once it has closed */
    const struct operator_entry *only; /* or NULL */
    struct failure absences[ROUTINE_COUNT];
};

static bool next_listed(const struct listing *listing, struct operator_cursor *at)
{
    while (operators_next(at))
        if (!listing->only || at->entry == listing->only)
            return true;
    return false;
}

/* Off the loop, as it may load a library. */
static void find_routines(struct task *task)
{
    struct listing *listing = container_of(task, struct listing, task);
    const struct worker *worker = listing->worker;
    uint32_t needed = 0;
    for (struct operator_cursor at = {0}; next_listed(listing, &at);)
        needed |= at.entry->routines;
    for (enum routine_kind kind = 0; kind < ROUTINE_COUNT; kind++) {
        struct failure *absence = &listing->absences[kind];
        if (needed >> kind & 1)
            absence->status = worker->table->find_routine(worker->backend, kind, absence);
    }
}

static char *text_or_empty(const char *text)
{
    return (char *)(text ? text : "");
}

static Wire__Parameter *add_parameter(struct description *description, size_t place,
                                      const char *name, const char *meaning)
{
    Wire__Parameter *message = &description->parameters[place];
    *message = (Wire__Parameter)WIRE__PARAMETER__INIT;
    message->name = (char *)name;
    message->meaning = (char *)meaning;
    return description->parameter_list[place] = message;
}

static void describe_parameters(struct description *description, const struct operator_entry *entry)
{
    static const char *const kinds[] = {
        [PARAMETER_ARRAY] = "array", [PARAMETER_OPERAND] = "array or number",
        [PARAMETER_FLOAT] = "float", [PARAMETER_INT] = "int",
        [PARAMETER_COUNT] = "int",   [PARAMETER_DIM] = "int",
        [PARAMETER_FLAG] = "bool",
    };
    Wire__Operator *message = &description->message;
    message->n_parameters = operator_parameter_count(entry);
    message->parameters = description->parameter_list;
    for (size_t i = 0; i < message->n_parameters; i++) {
        const struct operator_parameter *own = &entry->parameters[i];
        Wire__Parameter *parameter = add_parameter(description, i, own->name, own->meaning);
        description->dtypes[i] = dtypes_phrase(own->dtypes);
        if (own->shape)
            description->shapes[i] = pattern_phrase(own->shape);
        parameter->kind = (char *)kinds[own->kind];
        parameter->fallback = text_or_empty(own->fallback);
        parameter->dtypes = description->dtypes[i].text;
        parameter->shape = description->shapes[i].text;
    }
    message->n_outputs = operator_output_count(entry);
    message->outputs = description->parameter_list + message->n_parameters;
    for (size_t i = 0; i < message->n_outputs; i++)
        add_parameter(description, message->n_parameters + i, entry->outputs[i].name,
                      entry->outputs[i].meaning);
}

static void add_form(struct description *description, const char *given, const char *program)
{
    size_t place = description->message.n_forms++;
    Wire__Form *form = description->form_list[place] = &description->forms[place];
    *form = (Wire__Form)WIRE__FORM__INIT;
    form->given = (char *)given;
    form->program = (char *)program;
}

/* `description` starts zeroed. */
static Wire__Operator *describe(struct description *description, struct listing *listing,
                                const struct operator_cursor *at)
{
    const struct operator_entry *entry = at->entry;
    Wire__Operator *message = &description->message;
    *message = (Wire__Operator)WIRE__OPERATOR__INIT;
    message->name = (char *)entry->name;
    message->aliases = text_or_empty(entry->aliases);
    message->family = (char *)at->family->title;
    message->summary = (char *)entry->summary;
    message->example = (char *)entry->example;
    describe_parameters(description, entry);
    message->forms = description->form_list;
    for (size_t i = 0; i < OPERATOR_MAX_FORMS && entry->forms[i].program; i++)
        add_form(description, entry->forms[i].given, entry->forms[i].program);
    add_form(description, "", entry->program);
    for (enum routine_kind kind = 0; kind < ROUTINE_COUNT; kind++)
        if ((entry->routines >> kind & 1) && listing->absences[kind].status)
            message->absence = listing->absences[kind].message;
    return message;
}

static void reply(struct listing *listing)
{
    size_t count = 0;
    for (struct operator_cursor at = {0}; next_listed(listing, &at);)
        count++;
    struct description *descriptions = calloc(count + 1, sizeof *descriptions);
    Wire__Operators body = WIRE__OPERATORS__INIT;
    body.operators = calloc(count + 1, sizeof(Wire__Operator *));
    if (descriptions && body.operators) {
        for (struct operator_cursor at = {0}; next_listed(listing, &at); body.n_operators++)
            body.operators[body.n_operators] =
                describe(&descriptions[body.n_operators], listing, &at);
        Wire__StreamReply message = WIRE__STREAM_REPLY__INIT;
        message.kind_case = WIRE__STREAM_REPLY__KIND_OPERATORS;
        message.operators = &body;
        stream_reply(listing->stream, &message);
    } else {
        stream_reply_failure(listing->stream, &(struct failure){.status = STATUS_NO_MEMORY,
                                                                .message = "out of memory"});
    }
    free(body.operators);
    free(descriptions);
}

static void finish(struct task *task)
{
    struct listing *listing = container_of(task, struct listing, task);
    struct stream *stream = listing->stream;
    if (stream) {
        stream->listing = NULL;
        reply(listing);
        stream_serve_postponed(stream);
    }
    free(listing);
}

enum status listing_start(struct stream *stream, const char *name, struct failure *failure)
{
    const struct operator_entry *only = operators_find(name);
    if (name[0] && !only) {
        struct suggestion near = {.unknown = {name, strnlen(name, LIMIT_NAME_BYTES)}};
        operators_offer(&near);
        return fail(failure, STATUS_NOT_FOUND, "unknown operator '%.*s'%s", WORD_ARGS(near.unknown),
                    near.text);
    }
    struct listing *listing = malloc(sizeof *listing);
    if (!listing)
        return fail_no_memory(failure);
    *listing = (struct listing){
        .task = {.kind = TASK_COMPILE, .owner = stream->uid, .run = find_routines, .done = finish},
        .worker = stream->worker,
        .stream = stream,
        .only = only,
    };
    stream->listing = listing;
    task_start(&stream->worker->tasks, &listing->task);
    return STATUS_OK;
}

void listing_abandon(struct stream *stream)
{
    struct listing *listing = stream->listing;
    stream->listing = NULL;
    if (listing && task_cancel(&listing->task))
        free(listing);
    else if (listing)
        listing->stream = NULL;
}
