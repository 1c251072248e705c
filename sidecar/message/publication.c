#include "sidecar/message/publication.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/units.h"

enum {
    BLOCK_SIZE_MIN = 512,
    BLOCK_SIZE_MAX = 256 * 1024,
    DELAY_DAYS_MAX = 3650
};

struct publication_block {
    struct publication_block *previous;
    size_t size;
    size_t used;
    char bytes[];
};

void publication_free(struct publication *publication)
{
    while (publication->blocks != NULL) {
        struct publication_block *block = publication->blocks;

        publication->blocks = block->previous;
        free(block);
    }
    free(publication->entries);
    *publication = (struct publication){0};
}

struct bytes publication_keep(struct publication *publication, struct bytes bytes)
{
    struct publication_block *block = publication->blocks;

    if (bytes.size == 0)
        return bytes_is_null(bytes) ? BYTES_NULL : BYTES("");
    if (block == NULL || bytes.size > block->size - block->used) {
        size_t usual = block == NULL ? BLOCK_SIZE_MIN : MIN(2 * block->size, BLOCK_SIZE_MAX);
        size_t size = MAX(usual, bytes.size);

        block = memory_allocate(sizeof(*block) + size);
        *block = (struct publication_block){.previous = publication->blocks, .size = size};
        publication->blocks = block;
    }
    bytes.data = memcpy(block->bytes + block->used, bytes.data, bytes.size);
    block->used += bytes.size;
    return bytes;
}

static int check_size(const struct message *message, const struct message_limits *limits,
                      struct error *err)
{
    if (message->value.size > limits->message_size)
        return error_set(err, ERROR_TOO_LARGE,
                         "the value is too large: it has %zu bytes, and `limits.message_size` "
                         "allows %" PRIu64,
                         message->value.size, limits->message_size);
    if (message_size(message) > limits->message_size + MESSAGE_SIZE_MARGIN)
        return error_set(err, ERROR_TOO_LARGE,
                         "the message is too large: with its key and headers it has %zu bytes, and "
                         "`limits.message_size` allows %" PRIu64,
                         message_size(message), limits->message_size + MESSAGE_SIZE_MARGIN);
    return 0;
}

static int check_header_names(struct bytes headers, struct error *err)
{
    for (struct header header; headers_next(&headers, &header);) {
        if (bytes_start_with_any_case(header.name, BYTES("outrider-")))
            return error_set(err, ERROR_INVALID,
                             "the header \"%.*s\" cannot be set: names that start with "
                             "\"outrider-\" are reserved, so choose another",
                             BYTES_PRINTF(bytes_first(header.name, 80)));
        if (memchr(header.name.data, '\0', header.name.size) != NULL)
            return error_set(err, ERROR_INVALID,
                             "a header's name cannot hold a zero byte, since many Kafka clients "
                             "would cut it there");
    }
    return 0;
}

int publication_check(const struct message *message, const struct message_limits *limits,
                      struct error *err)
{
    if (topic_check(message->topic, err) < 0 || check_size(message, limits, err) < 0)
        return -1;
    return check_header_names(message->headers, err);
}

int publication_add(struct publication *publication, const struct publication_entry *entry,
                    const struct message_limits *limits, struct error *err)
{
    if (publication->count >= limits->batch_messages)
        return error_set(err, ERROR_TOO_LARGE,
                         "a batch holds %" PRIu64 " messages at most (`limits.batch_messages`): "
                         "send the rest in another",
                         limits->batch_messages);
    if (publication_check(&entry->message, limits, err) < 0)
        return -1;
    publication->entries = memory_grow(publication->entries, &publication->capacity,
                                       publication->count + 1, sizeof(*entry));
    publication->entries[publication->count++] = *entry;
    return 0;
}

int due_parse_delay(struct bytes text, struct due *due, struct error *err)
{
    uint64_t delay_ms;

    if (duration_parse(text, &delay_ms, err) < 0)
        return -1;
    if (delay_ms > HOUR_MS * 24 * DELAY_DAYS_MAX)
        return error_set(err, ERROR_INVALID, "a delay can be %d days at most", DELAY_DAYS_MAX);
    if (delay_ms > 0)
        *due = (struct due){DUE_AFTER, (int64_t)delay_ms};
    return 0;
}

int due_parse_time(struct bytes text, struct due *due, struct error *err)
{
    int64_t wall_ms;

    if (!time_parse(text, &wall_ms))
        return error_set(err, ERROR_INVALID,
                         "\"%.*s\" is not an RFC 3339 time: write it with its zone, as in "
                         "2030-01-02T03:04:05Z",
                         BYTES_PRINTF(bytes_first(text, 80)));
    *due = (struct due){DUE_AT, wall_ms};
    return 0;
}

int partition_parse(struct bytes text, int32_t *partition, struct error *err)
{
    uint64_t number;

    if (!bytes_to_number(text, INT32_MAX, &number))
        return error_set(err, ERROR_INVALID, "a partition is a whole number, from 0");
    *partition = (int32_t)number;
    return 0;
}
