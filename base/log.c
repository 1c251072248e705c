#include "base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/hash.h"
#include "base/json.h"

enum {
    LINES_A_PERIOD = 20,
    PERIOD_MS = 10000,
    MESSAGE_SIZE_MAX = 2048
};

struct allowance {
    const char *format;
    uint64_t period_start_ms;
    uint64_t written;
    uint64_t suppressed;
    UT_hash_handle hh;
};

static struct {
    enum log_level level;
    enum log_format format;
    pthread_mutex_t lock;
    struct allowance *allowances;
} logger = {.level = LOG_LEVEL_INFO, .lock = PTHREAD_MUTEX_INITIALIZER};

void log_configure(enum log_level level, enum log_format format)
{
    logger.level = level;
    logger.format = format;
}

/* Whether a line may be written now, and if so how many like it were left out before it. */
static bool take_allowance(const char *format, uint64_t *suppressed)
{
    struct allowance *allowance = NULL;
    uint64_t now_ms = clock_steady_ms();

    pthread_mutex_lock(&logger.lock);
    HASH_FIND_PTR(logger.allowances, &format, allowance);
    if (allowance == NULL) {
        allowance = NEW(struct allowance);
        allowance->format = format;
        HASH_ADD_PTR(logger.allowances, format, allowance);
    }
    if (now_ms - allowance->period_start_ms >= PERIOD_MS) {
        allowance->period_start_ms = now_ms;
        allowance->written = 0;
    }
    bool allowed = allowance->written++ < LINES_A_PERIOD;
    *suppressed = allowance->suppressed;
    allowance->suppressed = allowed ? 0 : allowance->suppressed + 1;
    pthread_mutex_unlock(&logger.lock);
    return allowed;
}

static void format_line(struct buffer *line, enum log_level level, struct bytes message)
{
    static const char *const names[] = {"debug", "info", "warning", "error"};
    struct time_text now = time_format(clock_wall_ms());

    if (logger.format == LOG_FORMAT_JSON) {
        json_append(line, json_pack("{ss ss so}", "time", now.text, "level", names[level],
                                    "message", json_readable(message)));
    } else {
        buffer_printf(line, "%s %-7s ", now.text, names[level]);
        printable_append(line, message);
    }
    buffer_append_byte(line, '\n');
}

void log_write(enum log_level level, const char *format, ...)
{
    uint64_t suppressed = 0;

    if (level < logger.level || !take_allowance(format, &suppressed))
        return;
    CLEANUP(buffer_free) struct buffer message = {0};
    CLEANUP(buffer_free) struct buffer line = {0};
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(buffer_reserve(&message, MESSAGE_SIZE_MAX), MESSAGE_SIZE_MAX, format,
                    arguments);
    va_end(arguments);
    message.size = strlen(message.data);
    if (suppressed > 0)
        buffer_printf(&message, " (%ju similar lines left out)", (uintmax_t)suppressed);

    format_line(&line, level, buffer_bytes(&message));
    (void)fwrite(line.data, 1, line.size, stderr);
}
