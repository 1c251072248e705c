/* Owned bytes that grow at the end. A zeroed buffer is empty. Growing moves the bytes. */
#pragma once

#include "base/bytes.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
};

/* Frees the bytes and leaves the buffer empty. Suits CLEANUP. */
void buffer_free(struct buffer *buffer);

/* Makes room for `size` more bytes and returns where they go. The caller adds to `buffer->size`. */
char *buffer_reserve(struct buffer *buffer, size_t size);

void buffer_append(struct buffer *buffer, struct bytes bytes);
void buffer_append_byte(struct buffer *buffer, char byte);
void buffer_append_number(struct buffer *buffer, int64_t number);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

/* The contents with a terminator after them, which does not count as content. It may grow. */
char *buffer_text(struct buffer *buffer);

/* Never null. */
static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return bytes_at(buffer->data != NULL ? buffer->data : "", buffer->size);
}
