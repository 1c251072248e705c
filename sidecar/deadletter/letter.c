#include "sidecar/deadletter/letter.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/encoding.h"
#include "base/memory.h"

enum {
    ATTEMPT_TEXT_MAX = 1024
};

static const char *const SOURCE_NAMES[] = {
    [FAILURE_DELIVER] = "deliver",
    [FAILURE_PUBLISH] = "publish",
};

const char *letter_source_name(enum failure_source source)
{
    return SOURCE_NAMES[source];
}

bool letter_source_parse(struct bytes name, enum failure_source *out)
{
    for (size_t i = 0; i < COUNT_OF(SOURCE_NAMES); i++) {
        if (bytes_equal_any_case(name, bytes_of(SOURCE_NAMES[i]))) {
            *out = (enum failure_source)i;
            return true;
        }
    }
    return false;
}

bool letter_id_parse(struct bytes text, struct letter_id *out)
{
    if (text.size != LETTER_ID_SIZE)
        return false;
    memcpy(out->text, text.data, LETTER_ID_SIZE);
    out->text[LETTER_ID_SIZE] = '\0';
    return strspn(out->text, "0123456789abcdef") == LETTER_ID_SIZE;
}

/* The seed tells null from empty. */
uint64_t letter_key_hash(struct bytes key)
{
    return XXH3_64bits_withSeed(key.data, key.size, bytes_is_null(key));
}

static void position_pack(struct buffer *out, const struct letter_position *position)
{
    pack_bytes(out, position->app);
    pack_bytes(out, position->subscription);
    pack_bytes(out, position->topic);
    pack_signed(out, position->partition);
    pack_signed(out, position->offset);
}

struct letter_id letter_id_prefix(const struct letter_position *position)
{
    CLEANUP(buffer_free) struct buffer packed = {0};
    struct letter_id id = {0};

    position_pack(&packed, position);
    snprintf(id.text, sizeof(id.text), "%016" PRIx64, XXH3_64bits(packed.data, packed.size));
    return id;
}

static uint64_t content_hash(const struct message *message)
{
    const struct bytes fields[] = {message->id, message->key, message->headers, message->value};
    CLEANUP(buffer_free) struct buffer hashes = {0};

    pack_signed(&hashes, message->timestamp_ms);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        pack_sorted(&hashes, letter_key_hash(fields[i]));
    return XXH3_64bits(hashes.data, hashes.size);
}

static struct letter_id id_of(const struct letter_position *position, const struct message *message)
{
    struct letter_id id = letter_id_prefix(position);
    uint64_t hash = content_hash(message);

    /* A message that was never in Kafka has no position of its own, so its id takes that half. */
    if (position->offset < 0)
        snprintf(id.text, sizeof(id.text), "%016" PRIx64,
                 XXH3_64bits_withSeed(id.text, LETTER_POSITION_SIZE, letter_key_hash(message->id)));
    snprintf(id.text + LETTER_POSITION_SIZE, sizeof(id.text) - LETTER_POSITION_SIZE, "%016" PRIx64,
             hash);
    return id;
}

/* The first `size` bytes or a few less, so that no character is cut in two. */
static struct bytes text_start(struct bytes text, size_t size)
{
    if (text.size <= size)
        return text;
    for (int back = 0; back < 3 && (text.data[size] & 0xc0) == 0x80; back++)
        size--;
    return bytes_first(text, size);
}

void letter_summarize_message(struct letter_summary *summary, const struct message *message)
{
    summary->message_id = message->id.size > LETTER_MESSAGE_ID_SHOWN_MAX ? BYTES_NULL : message->id;
    summary->key = text_start(message->key, LETTER_KEY_SHOWN_MAX);
    summary->key_is_cut = summary->key.size < message->key.size;
    summary->key_hash = letter_key_hash(message->key);
    summary->size = message_size(message);
}

void letter_summary_pack(struct buffer *out, const struct letter_summary *summary)
{
    buffer_append(out, letter_id_bytes(&summary->id));
    pack_number(out, summary->source);
    position_pack(out, &summary->position);
    pack_bytes(out, summary->message_id);
    pack_bytes(out, summary->key);
    pack_number(out, summary->key_is_cut);
    pack_sorted(out, summary->key_hash);
    pack_bytes(out, summary->error);
    pack_number(out, summary->attempts);
    pack_number(out, summary->replays);
    pack_signed(out, summary->dead_at_ms);
    pack_number(out, summary->size);
    pack_number(out, summary->parts);
}

void letter_summary_unpack(struct unpacker *in, struct letter_summary *out)
{
    bool has_id = letter_id_parse(unpack_raw(in, LETTER_ID_SIZE), &out->id);

    out->source = unpack_number(in) == FAILURE_PUBLISH ? FAILURE_PUBLISH : FAILURE_DELIVER;
    out->position.app = unpack_bytes(in);
    out->position.subscription = unpack_bytes(in);
    out->position.topic = unpack_bytes(in);
    out->position.partition = (int32_t)unpack_signed(in);
    out->position.offset = unpack_signed(in);
    out->message_id = unpack_bytes(in);
    out->key = unpack_bytes(in);
    out->key_is_cut = unpack_number(in) != 0;
    out->key_hash = unpack_sorted(in);
    out->error = unpack_bytes(in);
    out->attempts = unpack_number(in);
    out->replays = unpack_number(in);
    out->dead_at_ms = unpack_signed(in);
    out->size = unpack_number(in);
    out->parts = unpack_number(in);
    in->failed = in->failed || !has_id;
}

struct letter *letter_new(const struct letter_summary *summary, const struct message *message,
                          json_t *history)
{
    struct letter *letter = NEW(struct letter);

    letter_summary_pack(&letter->memory, summary);
    char *room = buffer_reserve(&letter->memory, message_copy_size(message));

    letter->message = message_copy(message, room);
    letter_summary_unpack(&(struct unpacker){buffer_bytes(&letter->memory)}, &letter->summary);
    letter->history = history;
    return letter;
}

void letter_free(struct letter *letter)
{
    if (letter == NULL)
        return;
    json_decref(letter->history);
    buffer_free(&letter->memory);
    free(letter);
}

/* One line, such as "HTTP 500: no such customer". */
static struct bytes describe_error(const struct failure *failure, struct buffer *out)
{
    const struct failed_attempt *last = &failure->history[failure->history_count - 1];
    struct bytes body = bytes_trim(text_start(last->body, LETTER_ERROR_MAX));

    utf8_repair(out, text_start(last->error, LETTER_ERROR_MAX));
    if (body.size > 0 && utf8_is_valid(body)) {
        buffer_append(out, BYTES(": "));
        buffer_append(out, body);
    }
    for (size_t i = 0; i < out->size; i++)
        if ((unsigned char)out->data[i] < ' ')
            out->data[i] = ' ';
    return text_start(buffer_bytes(out), LETTER_ERROR_MAX);
}

static json_t *attempt_json(const struct failed_attempt *attempt, uint64_t replay)
{
    return json_pack("{s:I, s:I, s:o, s:o?, s:o, s:o}", "attempt", (json_int_t)attempt->attempt,
                     "replay", (json_int_t)replay, "at", json_time(attempt->at_ms), "status",
                     attempt->status != 0 ? json_integer(attempt->status) : NULL, "error",
                     json_readable(text_start(attempt->error, ATTEMPT_TEXT_MAX)), "body",
                     json_readable(text_start(attempt->body, ATTEMPT_TEXT_MAX)));
}

/* The first attempt often tells the most, so it stays when the history is full. */
static void add_attempts(json_t *history, const struct failure *failure, uint64_t replay)
{
    for (size_t i = 0; i < failure->history_count; i++) {
        json_array_append_new(history, attempt_json(&failure->history[i], replay));
        while (json_array_size(history) > LETTER_HISTORY_MAX)
            json_array_remove(history, 1);
    }
}

struct letter *letter_of_failure(const char *app, const struct failure *failure, int64_t now_ms)
{
    const struct message *message = &failure->message;
    CLEANUP(buffer_free) struct buffer error = {0};
    struct letter_summary summary = {
        .source = failure->source,
        .position = {bytes_of(app), bytes_of(failure->subscription), message->topic,
                     message->partition, failure->offset},
        .error = describe_error(failure, &error),
        .attempts = failure->attempts,
        .dead_at_ms = now_ms,
    };
    json_t *history = json_array();

    summary.id = id_of(&summary.position, message);
    letter_summarize_message(&summary, message);
    add_attempts(history, failure, 0);
    return letter_new(&summary, message, history);
}

struct letter *letter_after_replay(const struct letter *letter, const struct failure *failure,
                                   int64_t now_ms)
{
    CLEANUP(buffer_free) struct buffer error = {0};
    struct letter_summary summary = letter->summary;
    json_t *history = json_copy(letter->history);

    summary.error = describe_error(failure, &error);
    summary.attempts += failure->attempts;
    summary.replays++;
    summary.dead_at_ms = now_ms;
    add_attempts(history, failure, summary.replays);
    return letter_new(&summary, &letter->message, history);
}
