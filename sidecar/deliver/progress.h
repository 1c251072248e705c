/* How far a consumer group has come with one message, as its commit tells. Any thread. */
#pragma once

#include "base/bytes.h"

enum progress {
    PROGRESS_PENDING,
    PROGRESS_RETRYING, /* It has failed at least once. */
    PROGRESS_DONE,     /* Acked, or a dead letter. */
};

/* `committed` is negative for a group without a commit. Metadata written by others is ignored. */
enum progress progress_of(int64_t offset, int64_t committed, struct bytes metadata);

/* "pending", "retrying" or "done". */
const char *progress_name(enum progress progress);
