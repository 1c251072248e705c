#include "sidecar/deadletter/writer.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/timer.h"
#include "sidecar/deadletter/topic.h"

enum {
    RECORD_SIZE_MAX = 1000000, /* What any client can read with its default settings. */
    RETRY_MS = 2000,
};

struct letter_writer {
    struct letter_writer_parts parts;
    struct letter_topic *topic;
    struct list waiting; /* Puts, for the topic to be found fit. */
    struct list refused; /* Puts, for the timer. */
    struct timer *retry;
    size_t backlog;
    char *refusal;
};

/* Records that are sent together and answered as one. */
struct volley {
    struct letter_writer *writer;
    struct outgoing *records;
    size_t count;
    size_t unanswered;
    struct error *failure; /* Of the first that was not confirmed. */
    result_fn *done;
    void *context;
};

struct outgoing {
    struct kafka_send send;
    struct volley *volley;
    struct letter_key key;
};

static struct volley *volley_new(struct letter_writer *writer, size_t count, result_fn *done,
                                 void *context)
{
    struct volley *volley = NEW(struct volley);

    *volley = (struct volley){.writer = writer, .done = done, .context = context};
    volley->records = memory_zeroed(count, sizeof(*volley->records));
    return volley;
}

static void on_answer(struct kafka_send *send, const struct kafka_result *result)
{
    struct volley *volley = CONTAINER_OF(send, struct outgoing, send)->volley;
    const struct letter_writer_parts *parts = &volley->writer->parts;

    if (result->outcome != KAFKA_CONFIRMED && volley->failure == NULL) {
        volley->failure = NEW(struct error);
        error_set(
            volley->failure, result->outcome == KAFKA_TOO_LARGE ? ERROR_TOO_LARGE : ERROR_REFUSED,
            "the dead-letter topic %s did not take a record: %s", parts->topic, result->reason);
    }
    if (--volley->unanswered > 0)
        return;
    if (volley->failure == NULL)
        parts->on_written(parts->context);
    volley->done(volley->context, volley->failure);
    free(volley->failure);
    free(volley->records);
    free(volley);
}

static void volley_send(struct volley *volley, struct letter_key key, struct message record,
                        int32_t partition)
{
    struct outgoing *outgoing = &volley->records[volley->count++];

    *outgoing = (struct outgoing){.send.done = on_answer, .volley = volley, .key = key};
    record.topic = bytes_of(volley->writer->parts.topic);
    record.key = bytes_of(outgoing->key.text);
    record.partition = partition;
    outgoing->send.message = record;
    volley->unanswered++;
    kafka_writer_send(volley->writer->parts.writer, &outgoing->send);
}

void letter_writer_erase(struct letter_writer *writer, const struct letter_entry *entry,
                         result_fn *done, void *context)
{
    struct volley *volley = volley_new(writer, 1 + entry->part_count, done, context);
    const struct letter_id *id = &entry->summary.id;
    const struct message tombstone = {0};

    volley_send(volley, letter_key_format(id, (struct letter_part){0}), tombstone,
                entry->place.partition);
    for (size_t i = 0; i < entry->part_count; i++)
        volley_send(volley, letter_key_format(id, entry->parts[i].part), tombstone,
                    entry->parts[i].place.partition);
}

struct put {
    struct list link;
    struct letter_writer *writer;
    struct letter *letter;
    int32_t partition;
    size_t size_max; /* Lowered when Kafka finds a record too large. */
    size_t size_sent;
    struct letter_encoding encoding;
    done_fn *done;
    void *context;
};

static void put_begin(struct put *put);

static void put_again_later(struct put *put, const struct error *why)
{
    struct letter_writer *writer = put->writer;

    log_error("dead letter %s waits: %s", put->letter->summary.id.text, why->message);
    text_replace(&writer->refusal, why->message);
    put->size_max = RECORD_SIZE_MAX;
    put->partition = PARTITION_ANY;
    list_append(&writer->refused, &put->link);
    timer_start_by(writer->retry, RETRY_MS);
}

static void put_failed(struct put *put, const struct error *err)
{
    letter_encoding_free(&put->encoding);
    if (err->kind != ERROR_TOO_LARGE) {
        put_again_later(put, err);
        return;
    }
    /* The topic's limit is hidden from this client, or the client's own is lower. */
    put->size_max = MIN(put->size_max / 4 * 3, put->size_sent);
    put_begin(put);
}

static void on_head_written(void *context, const struct error *err)
{
    struct put *put = context;
    struct letter_writer *writer = put->writer;

    if (err != NULL) {
        put_failed(put, err);
        return;
    }
    if (--writer->backlog == 0)
        text_replace(&writer->refusal, NULL);
    put->done(put->context);
    letter_encoding_free(&put->encoding);
    letter_free(put->letter);
    free(put);
}

static void put_send(struct put *put, struct volley *volley, struct letter_part part)
{
    struct message record = letter_encoded_record(&put->encoding, part.number);

    put->size_sent = message_size(&record);
    volley_send(volley, letter_key_format(&put->letter->summary.id, part), record,
                part.count == 0 ? put->partition : PARTITION_ANY);
}

/* The head comes last, so that a letter is never seen without its parts. */
static void on_parts_written(void *context, const struct error *err)
{
    struct put *put = context;

    if (err != NULL)
        put_failed(put, err);
    else
        put_send(put, volley_new(put->writer, 1, on_head_written, put), (struct letter_part){0});
}

static void put_write(struct put *put)
{
    struct letter_writer *writer = put->writer;
    struct error why;

    put->size_max = MIN(put->size_max, letter_topic_size_max(writer->topic));
    if (!letter_encode(put->letter, put->size_max, &put->encoding)) {
        error_set(&why, ERROR_TOO_LARGE,
                  "the dead-letter topic %s takes only very small records; raise its "
                  "max.message.bytes to 2048 or more",
                  writer->parts.topic);
        put_again_later(put, &why);
        return;
    }
    uint32_t parts = put->encoding.parts;

    if (parts == 0) {
        on_parts_written(put, NULL);
        return;
    }
    struct volley *volley = volley_new(writer, parts, on_parts_written, put);

    for (uint32_t number = 1; number <= parts; number++)
        put_send(put, volley, (struct letter_part){number, parts});
}

static void put_begin(struct put *put)
{
    if (letter_topic_admit(put->writer->topic))
        put_write(put);
    else
        list_append(&put->writer->waiting, &put->link);
}

static void take_each(struct list *puts, void (*step)(struct put *put))
{
    struct list taken;

    list_init(&taken);
    list_append_all(&taken, puts);
    LIST_EACH (link, &taken) {
        list_remove(link);
        step(CONTAINER_OF(link, struct put, link));
    }
}

static void on_topic_fit(void *context)
{
    struct letter_writer *writer = context;

    take_each(&writer->waiting, put_write);
}

static void on_retry(void *context)
{
    struct letter_writer *writer = context;

    take_each(&writer->refused, put_begin);
}

void letter_writer_put(struct letter_writer *writer, struct letter *letter, int32_t partition,
                       done_fn *done, void *context)
{
    struct put *put = NEW(struct put);

    *put = (struct put){
        .writer = writer,
        .letter = letter,
        .partition = partition,
        .size_max = RECORD_SIZE_MAX,
        .done = done,
        .context = context,
    };
    writer->backlog++;
    put_begin(put);
}

struct letter_writer *letter_writer_new(const struct letter_writer_parts *parts)
{
    struct letter_writer *writer = NEW(struct letter_writer);

    writer->parts = *parts;
    writer->topic = letter_topic_new(parts->loop, parts->kafka, parts->topic, on_topic_fit, writer);
    writer->retry = timer_new(parts->loop, on_retry, writer);
    list_init(&writer->waiting);
    list_init(&writer->refused);
    return writer;
}

void letter_writer_check_topic(struct letter_writer *writer)
{
    letter_topic_check(writer->topic);
}

size_t letter_writer_backlog(const struct letter_writer *writer)
{
    return writer->backlog;
}

bool letter_writer_topic_expires(const struct letter_writer *writer)
{
    return letter_topic_expires(writer->topic);
}

const char *letter_writer_trouble(const struct letter_writer *writer)
{
    const char *trouble = letter_topic_trouble(writer->topic);

    if (trouble == NULL)
        trouble = kafka_writer_topic_trouble(writer->parts.writer, bytes_of(writer->parts.topic));
    return trouble != NULL ? trouble : writer->refusal;
}
