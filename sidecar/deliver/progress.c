#include "sidecar/deliver/progress.h"

#include "sidecar/deliver/commit_metadata.h"

enum progress progress_of(int64_t offset, int64_t committed, struct bytes metadata)
{
    static const enum progress BY_KIND[] = {
        [MARK_PENDING] = PROGRESS_PENDING,
        [MARK_DONE] = PROGRESS_DONE,
        [MARK_RETRYING] = PROGRESS_RETRYING,
    };
    struct mark_reader reader = mark_reader_open(committed, metadata, (struct moment){0});
    struct mark mark;

    if (offset < committed)
        return PROGRESS_DONE;
    while (mark_reader_next(&reader, &mark))
        if (offset < mark.end)
            return BY_KIND[mark.kind];
    return PROGRESS_PENDING;
}

const char *progress_name(enum progress progress)
{
    static const char *const NAMES[] = {
        [PROGRESS_PENDING] = "pending",
        [PROGRESS_RETRYING] = "retrying",
        [PROGRESS_DONE] = "done",
    };

    return NAMES[progress];
}
