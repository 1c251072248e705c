/* Reads one topic without a group, so it needs only Read on that topic. It holds a connection and
 * threads only while in use and shortly after. Requests are served one at a time, and each fails
 * once Kafka has been silent for some seconds: ERROR_NOT_FOUND if the topic does not exist, and
 * otherwise ERROR_UNAVAILABLE. Loop thread only; no callback runs from within a call. */
#pragma once

#include <uv.h>

#include "sidecar/kafka/client.h"
#include "sidecar/message/message.h"

struct kafka_reader;

/* `message`, which holds the partition, lasts only for the call. An `outrider-id` is its id. */
typedef void kafka_record_fn(void *context, const struct message *message, int64_t offset);

struct kafka_reader_handlers {
    /* Where to begin in a partition; 0 for its start. Asked once, when it is first seen. */
    int64_t (*position)(void *context, int32_t partition);
    /* What the partition holds, told in each catch-up before any records. */
    void (*bounds)(void *context, int32_t partition, int64_t first_offset, int64_t end_offset);
    /* In the order of each partition. */
    kafka_record_fn *record;
    /* All below `next_offset` has been given. Ends each run of records, which is 1 MiB or so. */
    void (*advanced)(void *context, int32_t partition, int64_t next_offset);
    /* The topic ends before a position, so it was made anew. All of it will be given again. */
    void (*restarted)(void *context);
};

/* `topic` and `handlers` must last. */
struct kafka_reader *kafka_reader_new(uv_loop_t *loop, const struct kafka_settings *settings,
                                      const char *topic,
                                      const struct kafka_reader_handlers *handlers, void *context);

/* Gives the handlers every record that Kafka had confirmed before this call, then calls `done`.
 * Calls that wait together share one reading. With nothing new it takes a few round trips. */
void kafka_reader_catch_up(struct kafka_reader *reader, result_fn *done, void *context);

/* Forgets all positions, so that they are asked for again; a catch-up under way starts over.
 * Nothing read before is given afterwards. Not from a handler. */
void kafka_reader_rewind(struct kafka_reader *reader);

/* While paused, no further run of a catch-up begins. Fetches go on. */
void kafka_reader_pause(struct kafka_reader *reader);
void kafka_reader_resume(struct kafka_reader *reader);

/* Gives `record` those records from offset `first` to `last`, both included, that still exist, and
 * then calls `done`. It takes turns with a catch-up, and does not move it. */
void kafka_reader_fetch(struct kafka_reader *reader, int32_t partition, int64_t first, int64_t last,
                        kafka_record_fn *record, result_fn *done, void *context);
