/* An intrusive, circular, doubly linked list. The head and the links have one type. */
#pragma once

#include "base/common.h"

struct list {
    struct list *next;
    struct list *previous;
};

/* The body may remove `link`, and no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `link` is a name to declare. */
#define LIST_EACH(link, head)                                                                      \
    for (struct list *link = (head)->next, *link##_next = link->next; link != (head);              \
         link = link##_next, link##_next = link->next)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The first item of a list that is not empty. */
#define LIST_FIRST(head, type, member) CONTAINER_OF((head)->next, type, member)

static inline void list_init(struct list *list)
{
    list->next = list->previous = list;
}

/* Of a link: whether it is in no list. */
static inline bool list_is_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_insert_after(struct list *place, struct list *link)
{
    *link = (struct list){.next = place->next, .previous = place};
    place->next->previous = link;
    place->next = link;
}

static inline void list_append(struct list *head, struct list *link)
{
    list_insert_after(head->previous, link);
}

/* Harmless on an initialised link that is in no list. */
static inline void list_remove(struct list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

/* Moves all of `source` to the end of `head`. */
static inline void list_append_all(struct list *head, struct list *source)
{
    if (list_is_empty(source))
        return;
    source->next->previous = head->previous;
    head->previous->next = source->next;
    source->previous->next = head;
    head->previous = source->previous;
    list_init(source);
}

/* Moves all of `source` to the start of `head`. */
static inline void list_prepend_all(struct list *head, struct list *source)
{
    list_append_all(head->next, source);
}
