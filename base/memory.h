/* Allocation that cannot fail: running out of memory aborts, which is safe because every queue is
 * bounded and the journal survives. Release with free(). Any thread. */
#pragma once

#include <stdlib.h>

#include "base/common.h"

/* A zeroed object. */
#define NEW(type) ((type *)memory_zeroed(1, sizeof(type)))

void *memory_allocate(size_t size) __attribute__((malloc, returns_nonnull));
void *memory_zeroed(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
void *memory_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));

/* Returns an array with room for `needed` items, doubling `*capacity` as it must. */
void *memory_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

/* Gives the heap's unused pages back to the system. It can take milliseconds. */
void memory_trim(void);

/* A block this large gets fresh pages, whatever the heap has to spare. So trim before taking one.
 */
#define MEMORY_HUGE_SIZE ((size_t)8 << 20)

char *text_copy(const char *text);
/* Frees `*text` and sets it to a copy of `replacement`. Either may be NULL. */
void text_replace(char **text, const char *replacement);
char *text_format(const char *format, ...) PRINTF_LIKE(1, 2);

/* For CLEANUP(release_memory) on a pointer of any type. */
static inline void release_memory(void *pointer)
{
    free(*(void **)pointer);
}
