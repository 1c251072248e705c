#include "sidecar/deliver/commit_metadata.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/clock.h"

#define PREFIX "outrider:1:"

enum {
    DIGIT_BITS = 6,
    CHECKSUM_SIZE = 8,
    FRAME_SIZE_MAX = 64, /* The prefix, two numbers, the checksum and their colons. */
    BITS_MAX = (COMMIT_METADATA_SIZE_MAX - FRAME_SIZE_MAX) * DIGIT_BITS,
    WAIT_UNIT_MS = 100,
};

/* Far beyond any real time in milliseconds, and small enough that sums cannot overflow. */
static const uint64_t TIME_MAX = (uint64_t)1 << 46;

/* Numbers are not aligned to bytes here, so this is an alphabet and not base64 of anything. */
static const char ALPHABET[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

struct checksum {
    char text[CHECKSUM_SIZE + 1];
};

static struct checksum checksum_of(struct bytes text)
{
    struct checksum sum;

    snprintf(sum.text, sizeof sum.text, "%08" PRIx32, XXH32(text.data, text.size, 0));
    return sum;
}

static bool read_bit(struct mark_reader *reader)
{
    size_t index = reader->position / DIGIT_BITS;
    const char *digit = index < reader->digits.size
                            ? memchr(ALPHABET, reader->digits.data[index], sizeof ALPHABET - 1)
                            : NULL;

    if (digit == NULL) {
        reader->failed = true;
        return false;
    }
    return (digit - ALPHABET) >> (DIGIT_BITS - 1 - reader->position++ % DIGIT_BITS) & 1;
}

/* Elias's gamma code of the number plus one, so that short runs cost few bits. */
static uint64_t read_number(struct mark_reader *reader, uint64_t max)
{
    size_t width = 0;
    uint64_t number = 1;

    while (!read_bit(reader) && !reader->failed)
        reader->failed = ++width > 63;
    for (; width > 0 && !reader->failed; width--)
        number = number << 1 | read_bit(reader);
    reader->failed = reader->failed || number - 1 > max;
    return reader->failed ? 0 : number - 1;
}

static enum mark_kind read_kind(struct mark_reader *reader)
{
    if (read_bit(reader))
        return MARK_RETRYING;
    if (reader->previous == MARK_RETRYING)
        return read_bit(reader) ? MARK_DONE : MARK_PENDING;
    return reader->previous == MARK_DONE ? MARK_PENDING : MARK_DONE;
}

static struct retry_state read_retry(struct mark_reader *reader)
{
    struct retry_state retry = {.attempts = (uint32_t)read_number(reader, INT32_MAX)};

    retry.given_up = read_bit(reader);
    retry.singled_out = read_bit(reader);
    if (retry.given_up) {
        retry.status = (uint16_t)read_number(reader, UINT16_MAX);
        return retry;
    }
    int64_t wait_ms = (int64_t)read_number(reader, TIME_MAX / WAIT_UNIT_MS) * WAIT_UNIT_MS;
    retry.due_ms = wait_ms > 0 ? (uint64_t)MAX(reader->written_ms + wait_ms, 0) : 0;
    retry.after_reset = read_bit(reader);
    retry.aging = read_bit(reader);
    if (retry.aging) {
        uint64_t age_ms = read_number(reader, TIME_MAX / MINUTE_MS) * MINUTE_MS;

        retry.aging_since_ms = reader->written_ms - (int64_t)age_ms;
    }
    return retry;
}

struct mark_reader mark_reader_open(int64_t committed, struct bytes metadata, struct moment now)
{
    struct mark_reader none = {0};
    uint64_t offset = 0;
    uint64_t written_ms = 0;

    if (metadata.size < sizeof PREFIX + CHECKSUM_SIZE || !bytes_start_with(metadata, BYTES(PREFIX)))
        return none;
    struct bytes body = bytes_first(metadata, metadata.size - CHECKSUM_SIZE);
    struct checksum sum = checksum_of(body);
    struct bytes rest = bytes_after(body, sizeof PREFIX - 1);
    if (!bytes_equal(bytes_after(metadata, body.size), bytes_of(sum.text)) ||
        !bytes_to_number(bytes_split(&rest, ':'), INT64_MAX, &offset) || bytes_is_null(rest) ||
        !bytes_to_number(bytes_split(&rest, ':'), TIME_MAX, &written_ms) || bytes_is_null(rest) ||
        (int64_t)offset != committed)
        return none;
    return (struct mark_reader){
        .digits = bytes_split(&rest, ':'),
        .offset = committed,
        .written_ms = (int64_t)now.steady_ms + ((int64_t)written_ms - now.wall_ms),
        .previous = MARK_RETRYING,
    };
}

bool mark_reader_next(struct mark_reader *reader, struct mark *out)
{
    if (reader->failed || reader->offset == INT64_MAX)
        return false;
    struct mark mark = {read_kind(reader), reader->offset, reader->offset + 1};

    if (mark.kind == MARK_RETRYING)
        mark.retry = read_retry(reader);
    else
        mark.end += (int64_t)read_number(reader, (uint64_t)(INT64_MAX - mark.end));
    if (reader->failed)
        return false;
    reader->previous = mark.kind;
    reader->offset = mark.end;
    *out = mark;
    return true;
}

static void write_bit(struct mark_writer *writer, bool bit)
{
    size_t position = writer->position;

    if (position == BITS_MAX) {
        writer->full = true;
        return;
    }
    writer->digits[position / DIGIT_BITS] |= bit << (DIGIT_BITS - 1 - position % DIGIT_BITS);
    writer->position++;
}

static void write_number(struct mark_writer *writer, uint64_t number)
{
    int width = 63 - __builtin_clzll(number + 1);

    for (int i = 0; i < width; i++)
        write_bit(writer, false);
    for (int i = width; i >= 0; i--)
        write_bit(writer, (number + 1) >> i & 1);
}

static void write_kind(struct mark_writer *writer, enum mark_kind kind)
{
    write_bit(writer, kind == MARK_RETRYING);
    if (kind != MARK_RETRYING && writer->previous == MARK_RETRYING)
        write_bit(writer, kind == MARK_DONE);
    writer->previous = kind;
}

static void write_retry(struct mark_writer *writer, const struct retry_state *retry)
{
    uint64_t now_ms = writer->now.steady_ms;

    write_number(writer, retry->attempts);
    write_bit(writer, retry->given_up);
    write_bit(writer, retry->singled_out);
    if (retry->given_up) {
        write_number(writer, retry->status);
        return;
    }
    write_number(writer, howmany(MAX(retry->due_ms, now_ms) - now_ms, WAIT_UNIT_MS));
    write_bit(writer, retry->after_reset);
    write_bit(writer, retry->aging);
    if (retry->aging)
        write_number(writer, (uint64_t)MAX((int64_t)now_ms - retry->aging_since_ms, 0) / MINUTE_MS);
}

static void end_mark(struct mark_writer *writer)
{
    if (!writer->full && writer->previous != MARK_PENDING)
        writer->useful_size = writer->position;
}

static void write_open_run(struct mark_writer *writer)
{
    struct mark *run = &writer->open_run;

    if (run->end == run->start)
        return;
    write_kind(writer, run->kind);
    write_number(writer, (uint64_t)(run->end - run->start - 1));
    end_mark(writer);
    run->start = run->end;
}

void mark_writer_open(struct mark_writer *writer, int64_t committed, struct moment now)
{
    *writer = (struct mark_writer){
        .committed = committed,
        .now = now,
        .open_run = {.start = committed, .end = committed},
        .previous = MARK_RETRYING,
    };
}

void mark_writer_add_run(struct mark_writer *writer, enum mark_kind kind, int64_t end)
{
    if (end <= writer->open_run.end)
        return;
    if (kind != writer->open_run.kind)
        write_open_run(writer);
    writer->open_run.kind = kind;
    writer->open_run.end = end;
}

void mark_writer_add_retry(struct mark_writer *writer, const struct retry_state *retry)
{
    write_open_run(writer);
    write_kind(writer, MARK_RETRYING);
    write_retry(writer, retry);
    end_mark(writer);
    writer->open_run.start = ++writer->open_run.end;
}

void mark_writer_finish(struct mark_writer *writer, struct buffer *out)
{
    size_t start = out->size;

    write_open_run(writer);
    if (writer->useful_size == 0)
        return;
    size_t count = howmany(writer->useful_size, DIGIT_BITS);
    size_t spare_bits = count * DIGIT_BITS - writer->useful_size;

    /* Zeros alone never make a mark, so they pad the last digit. */
    writer->digits[count - 1] &= (uint8_t)(0xFFU << spare_bits);
    buffer_printf(out, PREFIX "%" PRId64 ":%" PRId64 ":", writer->committed, writer->now.wall_ms);
    for (size_t i = 0; i < count; i++)
        buffer_append_byte(out, ALPHABET[writer->digits[i]]);
    buffer_append_byte(out, ':');
    struct checksum sum = checksum_of(bytes_after(buffer_bytes(out), start));
    buffer_append(out, bytes_of(sum.text));
}
