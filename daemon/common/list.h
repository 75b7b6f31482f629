/* A circular, intrusive list. It owns nothing. */
#ifndef KILN_DAEMON_COMMON_LIST_H
#define KILN_DAEMON_COMMON_LIST_H

#include <stdbool.h>
#include <stddef.h>

#define container_of(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Both the head of a list and the link in each of its items. */
struct list {
    struct list *previous;
    struct list *next;
};

static inline void list_init(struct list *list)
{
    list->previous = list->next = list;
}

/* For a link: true while it is in no list. */
static inline bool list_is_empty(const struct list *list)
{
    return list->next == list;
}

/* Given an item's link in place of a head, inserts before that item. */
static inline void list_append(struct list *list, struct list *link)
{
    link->previous = list->previous;
    link->next = list;
    list->previous->next = link;
    list->previous = link;
}

/* Harmless on a link that is initialised and in no list. */
static inline void list_remove(struct list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

/* Removes the first link and returns it, or NULL. */
static inline struct list *list_pop(struct list *list)
{
    struct list *link = list->next;
    if (link == list)
        return NULL;
    list->next = link->next;
    link->next->previous = list;
    list_init(link);
    return link;
}

/* Moves every item of `from` to the end of `list`. */
static inline void list_splice(struct list *list, struct list *from)
{
    if (list_is_empty(from))
        return;
    from->next->previous = list->previous;
    from->previous->next = list;
    list->previous->next = from->next;
    list->previous = from->previous;
    list_init(from);
}

/* Declares `link`, a struct list *. The body may remove that link, but no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `link` is a declarator */
#define list_for_each(link, head)                                                     \
    for (struct list *link = (head)->next, *link##_next = link->next; link != (head); \
         link = link##_next, link##_next = link->next)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
