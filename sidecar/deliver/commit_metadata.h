/* The metadata of an offset commit: what became of the messages from the committed offset up.
 * docs/consuming.md gives the format. No I/O; any thread. */
#pragma once

#include "base/buffer.h"

enum {
    COMMIT_METADATA_SIZE_MAX = 4096
};

/* One instant on both clocks. Waits run on the steady one; other pods understand only the wall. */
struct moment {
    uint64_t steady_ms;
    int64_t wall_ms;
};

/* What a failed message takes along to its partition's next owner. Times are steady. */
struct retry_state {
    uint64_t due_ms;
    int64_t aging_since_ms; /* Only if `aging`. It can precede the steady clock's zero. */
    uint32_t attempts;      /* Spent so far. */
    uint16_t status;        /* Of the last answer, or 0. It travels only if `given_up`. */
    bool aging;             /* Others have succeeded since it first failed, so `max_age` runs. */
    bool after_reset;       /* It may be what crashed the application. */
    bool singled_out;       /* See breaker.h. */
    bool given_up;          /* Only its dead letter is still to do. */
};

enum mark_kind {
    MARK_PENDING,
    MARK_DONE,
    MARK_RETRYING,
};

/* The offsets from `start` up to `end`. A retrying mark covers one. */
struct mark {
    enum mark_kind kind;
    int64_t start;
    int64_t end;
    struct retry_state retry;
};

/* It borrows the metadata. A copy reads on by itself; a zeroed reader is at its end. */
struct mark_reader {
    struct bytes digits;
    size_t position; /* In bits. */
    int64_t offset;
    int64_t written_ms; /* On this process's steady clock. */
    enum mark_kind previous;
    bool failed;
};

/* Metadata that is foreign, damaged or made for another offset has no marks. */
struct mark_reader mark_reader_open(int64_t committed, struct bytes metadata, struct moment now);
/* Marks follow each other without gaps. False at the end: all that lies beyond is pending. */
bool mark_reader_next(struct mark_reader *reader, struct mark *out);

struct mark_writer {
    uint8_t digits[COMMIT_METADATA_SIZE_MAX];
    size_t position;    /* In bits. */
    size_t useful_size; /* In bits: up to the last mark that is not pending. */
    int64_t committed;
    struct moment now;
    struct mark open_run; /* Not written yet, since it may grow. */
    enum mark_kind previous;
    bool full; /* Further marks are dropped, which can only cause a redelivery. */
};

void mark_writer_open(struct mark_writer *writer, int64_t committed, struct moment now);
/* Marks the offsets from the end of the last mark up to `end`, if there are any. */
void mark_writer_add_run(struct mark_writer *writer, enum mark_kind kind, int64_t end);
/* Marks the next offset. */
void mark_writer_add_retry(struct mark_writer *writer, const struct retry_state *retry);
/* Appends the metadata, which is empty if everything is pending. */
void mark_writer_finish(struct mark_writer *writer, struct buffer *out);
