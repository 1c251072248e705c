#include "tests/fuzz/fuzz.h"

#include "base/memory.h"
#include "http/percent.h"

const struct message_limits TIGHT_LIMITS = {
    .message_size = 512, .request_size = MIB, .batch_messages = 8, .json_depth = 8};
const struct message_limits WIDE_LIMITS = {
    .message_size = MIB, .request_size = MIB, .batch_messages = 8, .json_depth = JSON_DEPTH_MAX};

static struct {
    void **items;
    size_t count;
    size_t capacity;
} kept;

struct bytes keep(struct bytes bytes)
{
    if (bytes.size == 0)
        return bytes_is_null(bytes) ? BYTES_NULL : BYTES("");
    kept.items = memory_grow(kept.items, &kept.capacity, kept.count + 1, sizeof(*kept.items));
    kept.items[kept.count] = memcpy(memory_allocate(bytes.size), bytes.data, bytes.size);
    return bytes_at(kept.items[kept.count++], bytes.size);
}

struct bytes take_field(struct bytes *rest, char separator)
{
    CLEANUP(buffer_free) struct buffer decoded = {0};

    if (rest->size == 0)
        return BYTES("");
    struct bytes text = bytes_split(rest, separator);

    if (bytes_equal(text, BYTES("~")))
        return BYTES_NULL;
    return keep(percent_decode(&decoded, text) ? buffer_bytes(&decoded) : text);
}

uint64_t take_number(struct bytes *rest, uint64_t max)
{
    uint64_t number = 0;

    return bytes_to_number(take_field(rest, '\n'), max, &number) ? number : 0;
}

struct message take_message(struct bytes *rest)
{
    CLEANUP(buffer_free) struct buffer headers = {0};
    struct message message = {.id = BYTES("id"), .topic = BYTES("orders")};

    message.key = take_field(rest, '\n');
    message.value = take_field(rest, '\n');
    for (struct bytes line; rest->size > 0 && (line = bytes_split(rest, '\n')).size > 0;) {
        struct bytes name = take_field(&line, '=');

        headers_append(&headers, bytes_is_null(name) ? BYTES("") : name, take_field(&line, '\n'));
    }
    message.headers = keep(buffer_bytes(&headers));
    return message;
}

void expect_same_content(const struct message *a, const struct message *b)
{
    INVARIANT(bytes_equal(a->key, b->key));
    INVARIANT(bytes_equal(a->value, b->value));
    INVARIANT(a->headers.size + b->headers.size == 0 || bytes_equal(a->headers, b->headers));
}

void expect_refusal(const struct error *err)
{
    INVARIANT(err->kind == ERROR_INVALID || err->kind == ERROR_TOO_LARGE);
    INVARIANT(err->message[0] != '\0');
}

/* NOLINTBEGIN(readability-identifier-naming): libFuzzer chose the name. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz(bytes_at(data, size));
    while (kept.count > 0)
        free(kept.items[--kept.count]);
    return 0;
}
/* NOLINTEND(readability-identifier-naming) */
