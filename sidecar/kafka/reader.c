#include "sidecar/kafka/reader.h"

#include "base/memory.h"
#include "base/timer.h"
#include "sidecar/kafka/errands.h"
#include "sidecar/kafka/run.h"

enum {
    SILENCE_MS = 5000
};

struct waiter {
    struct list link;
    result_fn *done;
    void *context;
};

/* A catch-up is a round: ask for the ends, then read run after run up to them. */
struct kafka_reader {
    const char *topic;
    const struct kafka_reader_handlers *handlers;
    void *context;
    struct kafka_errands *errands;
    struct timer *step;
    bool paused;

    int64_t *positions; /* By partition. */
    int32_t partition_count;

    bool round_wanted;
    bool in_round;
    bool rewound;        /* Since this round learnt its positions. */
    struct list waiting; /* For the next round, as this one's ends may be too old for them. */
    struct list served;

    /* The worker's, while `busy`. */
    bool busy;
    struct kafka_errand errand;
    partition_list *firsts;
    partition_list *ends;
    struct kafka_run run;
};

static struct kafka_reader *reader_of(struct kafka_errand *errand)
{
    return CONTAINER_OF(errand, struct kafka_reader, errand);
}

static void end_round(struct kafka_reader *reader, const struct error *err)
{
    reader->in_round = false;
    /* Those who came meanwhile would only sit through the same silence again. */
    if (err != NULL && err->kind == ERROR_UNAVAILABLE) {
        list_append_all(&reader->served, &reader->waiting);
        reader->round_wanted = false;
    }
    LIST_EACH (link, &reader->served) {
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);

        waiter->done(waiter->context, err);
        free(waiter);
    }
    list_init(&reader->served);
    timer_soon(reader->step);
}

static int find_bounds(struct kafka_errand *errand, struct kafka_query *query)
{
    struct kafka_reader *reader = reader_of(errand);
    int count = kafka_query_partitions(query, reader->topic, "Read");

    if (count < 0)
        return -1;
    release_partition_list(&reader->firsts);
    release_partition_list(&reader->ends);
    reader->firsts = rd_kafka_topic_partition_list_new(count);
    rd_kafka_topic_partition_list_add_range(reader->firsts, reader->topic, 0, count - 1);
    reader->ends = rd_kafka_topic_partition_list_copy(reader->firsts);
    if (kafka_query_edges(query, reader->firsts, RD_KAFKA_OFFSET_BEGINNING) < 0)
        return -1;
    return kafka_query_edges(query, reader->ends, RD_KAFKA_OFFSET_END);
}

static int64_t end_of(const struct kafka_reader *reader, int32_t partition)
{
    return partition < reader->ends->cnt ? reader->ends->elems[partition].offset : 0;
}

static void learn_partitions(struct kafka_reader *reader)
{
    while (reader->partition_count < reader->ends->cnt) {
        int32_t partition = reader->partition_count++;
        int64_t position = reader->handlers->position(reader->context, partition);

        reader->positions = memory_resize(reader->positions, (size_t)reader->partition_count,
                                          sizeof *reader->positions);
        reader->positions[partition] = MAX(position, 0);
    }
}

static bool was_made_anew(const struct kafka_reader *reader)
{
    for (int32_t partition = 0; partition < reader->partition_count; partition++)
        if (reader->positions[partition] > end_of(reader, partition))
            return true;
    return false;
}

static void on_bounds(struct kafka_errand *errand, const struct error *err)
{
    struct kafka_reader *reader = reader_of(errand);

    reader->busy = false;
    if (err != NULL) {
        end_round(reader, err);
        return;
    }
    reader->rewound = false;
    learn_partitions(reader);
    if (was_made_anew(reader)) {
        memset(reader->positions, 0, (size_t)reader->partition_count * sizeof *reader->positions);
        reader->handlers->restarted(reader->context);
    }
    for (int32_t partition = 0; partition < reader->ends->cnt; partition++)
        reader->handlers->bounds(reader->context, partition,
                                 reader->firsts->elems[partition].offset,
                                 end_of(reader, partition));
    reader->run = (struct kafka_run){.topic = reader->topic};
    timer_soon(reader->step);
}

static int read_run(struct kafka_errand *errand, struct kafka_query *query)
{
    struct kafka_run *run = &reader_of(errand)->run;

    if (kafka_run_read(run, query) < 0)
        return -1;
    if (run->exhausted && run->next_offset < run->end_offset)
        return error_set(&query->error, ERROR_UNAVAILABLE,
                         "topic \"%s\" became shorter while it was read: try again", run->topic);
    return 0;
}

static void on_run(struct kafka_errand *errand, const struct error *err)
{
    struct kafka_reader *reader = reader_of(errand);
    struct kafka_run *run = &reader->run;

    kafka_run_give(run, reader->rewound ? NULL : reader->handlers->record, reader->context);
    if (!reader->rewound && run->next_offset > reader->positions[run->partition]) {
        reader->positions[run->partition] = run->next_offset;
        reader->handlers->advanced(reader->context, run->partition, run->next_offset);
    }
    reader->busy = false;
    if (err != NULL)
        end_round(reader, err);
    else
        timer_soon(reader->step);
}

static void send_errand(struct kafka_reader *reader, struct kafka_errand errand)
{
    reader->busy = true;
    reader->errand = errand;
    kafka_errands_send(reader->errands, &reader->errand);
}

static void continue_round(struct kafka_reader *reader)
{
    struct kafka_run *run = &reader->run;

    for (; run->partition < reader->partition_count; run->partition++) {
        run->next_offset = reader->positions[run->partition];
        run->end_offset = end_of(reader, run->partition);
        if (run->next_offset < run->end_offset) {
            if (!reader->paused)
                send_errand(reader, (struct kafka_errand){read_run, on_run});
            return;
        }
    }
    end_round(reader, NULL);
}

static void step(void *context)
{
    struct kafka_reader *reader = context;

    if (reader->busy)
        return;
    if (reader->in_round && !reader->rewound) {
        continue_round(reader);
    } else if (reader->in_round || reader->round_wanted) {
        reader->round_wanted = false;
        reader->in_round = true;
        list_append_all(&reader->served, &reader->waiting);
        send_errand(reader, (struct kafka_errand){find_bounds, on_bounds});
    }
}

struct kafka_reader *kafka_reader_new(uv_loop_t *loop, const struct kafka_settings *settings,
                                      const char *topic,
                                      const struct kafka_reader_handlers *handlers, void *context)
{
    struct kafka_reader *reader = NEW(struct kafka_reader);

    *reader = (struct kafka_reader){.topic = topic, .handlers = handlers, .context = context};
    reader->errands = kafka_errands_new(loop, settings, &kafka_run_client, SILENCE_MS);
    reader->step = timer_new(loop, step, reader);
    list_init(&reader->waiting);
    list_init(&reader->served);
    return reader;
}

void kafka_reader_catch_up(struct kafka_reader *reader, result_fn *done, void *context)
{
    struct waiter *waiter = NEW(struct waiter);

    *waiter = (struct waiter){.done = done, .context = context};
    list_append(&reader->waiting, &waiter->link);
    reader->round_wanted = true;
    timer_soon(reader->step);
}

void kafka_reader_rewind(struct kafka_reader *reader)
{
    reader->partition_count = 0;
    reader->rewound = true;
    timer_soon(reader->step);
}

void kafka_reader_pause(struct kafka_reader *reader)
{
    reader->paused = true;
}

void kafka_reader_resume(struct kafka_reader *reader)
{
    reader->paused = false;
    timer_soon(reader->step);
}

struct fetch {
    struct kafka_errand errand;
    struct kafka_errands *errands;
    struct kafka_run run;
    kafka_record_fn *record;
    result_fn *done;
    void *context;
};

static int read_fetch(struct kafka_errand *errand, struct kafka_query *query)
{
    struct kafka_run *run = &CONTAINER_OF(errand, struct fetch, errand)->run;
    /* Reading alone would meet a missing topic or a refused login with silence. */
    int count = kafka_query_partitions(query, run->topic, "Read");

    if (count < 0)
        return -1;
    run->exhausted = run->partition < 0 || run->partition >= count;
    return run->exhausted ? 0 : kafka_run_read(run, query);
}

static void on_fetched(struct kafka_errand *errand, const struct error *err)
{
    struct fetch *fetch = CONTAINER_OF(errand, struct fetch, errand);

    kafka_run_give(&fetch->run, fetch->record, fetch->context);
    if (err == NULL && !fetch->run.exhausted && fetch->run.next_offset < fetch->run.end_offset) {
        kafka_errands_send(fetch->errands, errand);
        return;
    }
    fetch->done(fetch->context, err);
    free(fetch);
}

void kafka_reader_fetch(struct kafka_reader *reader, int32_t partition, int64_t first, int64_t last,
                        kafka_record_fn *record, result_fn *done, void *context)
{
    struct fetch *fetch = NEW(struct fetch);

    *fetch = (struct fetch){
        .errand = {read_fetch, on_fetched},
        .errands = reader->errands,
        .run = {reader->topic, partition, MAX(first, 0), MIN(last, INT64_MAX - 1) + 1},
        .record = record,
        .done = done,
        .context = context,
    };
    kafka_errands_send(reader->errands, &fetch->errand);
}
