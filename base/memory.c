#include "base/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *required(void *memory)
{
    if (memory == NULL) {
        (void)fputs("outrider: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *memory_allocate(size_t size)
{
    return required(malloc(MAX(size, 1)));
}

void *memory_zeroed(size_t count, size_t size)
{
    return required(calloc(MAX(count, 1), MAX(size, 1)));
}

void *memory_resize(void *memory, size_t count, size_t size)
{
    return required(reallocarray(memory, MAX(count, 1), MAX(size, 1)));
}

void *memory_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (needed <= *capacity)
        return items;
    *capacity = MAX(needed, *capacity * 2);
    return memory_resize(items, *capacity, item_size);
}

void memory_trim(void)
{
#ifdef M_TRIM_THRESHOLD
    malloc_trim(0);
#endif
}

char *text_copy(const char *text)
{
    return required(strdup(text));
}

void text_replace(char **text, const char *replacement)
{
    char *copy = replacement != NULL ? text_copy(replacement) : NULL;

    free(*text);
    *text = copy;
}

char *text_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return required(size < 0 ? NULL : text);
}
