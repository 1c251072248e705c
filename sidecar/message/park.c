#include "sidecar/message/park.h"

#include "base/clock.h"
#include "base/log.h"

void park_unpublished(const struct park *park, const struct message *message, struct bytes reason,
                      done_fn *done, void *context)
{
    struct failed_attempt attempt = {1, .at_ms = clock_wall_ms(), .error = reason};
    struct failure failure = {
        .source = FAILURE_PUBLISH,
        .message = *message,
        .offset = -1,
        .attempts = 1,
        .history = &attempt,
        .history_count = 1,
    };

    log_warning("message %.*s to topic %.*s becomes a dead letter: %.*s", BYTES_PRINTF(message->id),
                BYTES_PRINTF(message->topic), BYTES_PRINTF(reason));
    park->call(park->context, &failure, done, context);
}
