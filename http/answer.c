#include "http/answer.h"

#include <curl/curl.h>

#include "base/clock.h"
#include "base/memory.h"

enum {
    HEAD_SIZE_MAX = 64 * 1024,
    KEPT_SIZE_MAX = 4096
};

static void empty(struct buffer *buffer)
{
    if (buffer->capacity > KEPT_SIZE_MAX)
        buffer_free(buffer);
    buffer->size = 0;
}

void answer_reader_reset(struct answer_reader *reader, size_t body_size_max)
{
    reader->body_size_max = body_size_max;
    reader->status = 0;
    reader->has_head = reader->body_is_cut = false;
    empty(&reader->head);
    empty(&reader->body);
}

void answer_reader_free(struct answer_reader *reader)
{
    buffer_free(&reader->head);
    buffer_free(&reader->body);
    free(reader->headers);
}

static int read_status(struct bytes line)
{
    uint64_t status = 0;

    bytes_split(&line, ' ');
    bytes_to_number(bytes_first(bytes_trim(line), 3), 999, &status);
    return (int)status;
}

size_t answer_reader_take_line(char *data, size_t one, size_t size, void *context)
{
    struct answer_reader *reader = context;
    struct bytes line = bytes_at(data, size);

    (void)one;
    if (reader->has_head)
        return size; /* A trailer. */
    if (bytes_start_with(line, BYTES("HTTP/"))) {
        reader->status = read_status(line);
        reader->head.size = 0; /* Interim answers, such as 100, may have come first. */
    } else if (bytes_trim(line).size == 0) {
        reader->has_head = reader->status >= 200;
    } else if (reader->head.size + size <= HEAD_SIZE_MAX) {
        buffer_append(&reader->head, line);
    }
    return size;
}

size_t answer_reader_take_body(char *data, size_t one, size_t size, void *context)
{
    struct answer_reader *reader = context;
    size_t room = reader->body_size_max - reader->body.size;

    (void)one;
    buffer_append(&reader->body, bytes_at(data, MIN(size, room)));
    reader->body_is_cut = reader->body_is_cut || size > room;
    return size;
}

struct http_answer answer_reader_finish(struct answer_reader *reader)
{
    size_t count = 0;

    for (struct bytes rest = buffer_bytes(&reader->head); rest.size > 0;) {
        struct bytes value = bytes_split(&rest, '\n');
        struct bytes name = bytes_split(&value, ':');

        if (bytes_is_null(value))
            continue;
        reader->headers = memory_grow(reader->headers, &reader->header_capacity, count + 1,
                                      sizeof(*reader->headers));
        reader->headers[count++] = (struct http_header){name, bytes_trim(value)};
    }
    return (struct http_answer){.outcome = HTTP_ANSWERED,
                                .status = reader->status,
                                .headers = {reader->headers, count},
                                .body = buffer_bytes(&reader->body),
                                .body_is_cut = reader->body_is_cut};
}

bool http_answer_retry_after(const struct http_answer *answer, uint64_t *delay_ms)
{
    struct bytes value = http_headers_find(answer->headers, "Retry-After");
    uint64_t seconds;

    if (bytes_is_null(value))
        return false;
    if (bytes_to_number(value, UINT32_MAX, &seconds)) {
        *delay_ms = seconds * SECOND_MS;
        return true;
    }
    CLEANUP(release_memory) char *text = bytes_to_text(value);
    int64_t date_s = curl_getdate(text, NULL);
    int64_t wait_ms = MIN(date_s, (int64_t)UINT32_MAX) * 1000 - clock_wall_ms();

    if (date_s < 0)
        return false;
    *delay_ms = (uint64_t)MAX(wait_ms, 0);
    return true;
}
