#include "sidecar/cli/process.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/worker.h"
#include "sidecar/cli/command.h"

enum {
    TRIM_INTERVAL_MS = 10000
};

/* Null unless LeakSanitizer is linked in. */
void __lsan_do_leak_check(void) __attribute__((weak)); /* NOLINT(readability-identifier-naming) */

/* Every connection and every call in flight is a file, and the usual soft limit is 1,024. */
static void raise_file_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

void process_prepare(void)
{
    /* Both then fail the write that caused them, which its caller handles. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);

    raise_file_limit();
    setenv("UV_THREADPOOL_SIZE", "2", 0);
#ifdef M_ARENA_MAX
    /* glibc would give each of the libraries' many threads a heap, and each keeps what it frees. */
    if (getenv("MALLOC_ARENA_MAX") == NULL)
        mallopt(M_ARENA_MAX, 2);
    /* Buffers of a megabyte come and go all the time, and fresh pages cost more than the work on
     * them. What is kept for reuse goes back through process_return_memory. */
    mallopt(M_MMAP_THRESHOLD, 2 * MIB + 256 * KIB);
    mallopt(M_TRIM_THRESHOLD, 8 * MIB);
#endif
}

static void trim_heap(void *unused)
{
    (void)unused;
    memory_trim();
}

static void on_trim_due(uv_timer_t *timer)
{
    worker_run(timer->loop, trim_heap, NULL, NULL);
}

void process_return_memory(uv_loop_t *loop, uv_timer_t *timer)
{
    uv_timer_init(loop, timer);
    uv_timer_start(timer, on_trim_due, TRIM_INTERVAL_MS, TRIM_INTERVAL_MS);
}

static void on_signal(uv_signal_t *handle, int number)
{
    const struct stop_signals *signals = handle->data;

    (void)number;
    signals->caught(signals->context);
}

void process_catch_stop_signals(uv_loop_t *loop, struct stop_signals *signals, done_fn *caught,
                                void *context)
{
    *signals = (struct stop_signals){.caught = caught, .context = context};
    uv_signal_init(loop, &signals->terminate);
    uv_signal_init(loop, &signals->interrupt);
    signals->terminate.data = signals->interrupt.data = signals;
    uv_signal_start(&signals->terminate, on_signal, SIGTERM);
    uv_signal_start(&signals->interrupt, on_signal, SIGINT);
}

void process_exit(int status)
{
    if (fflush(stdout) != 0 && errno != EPIPE) {
        fprintf(stderr, "outrider: cannot write the output: %s\n", strerror(errno));
        status = EXIT_FAILED;
    }
    if (__lsan_do_leak_check != NULL)
        __lsan_do_leak_check();
    _exit(status);
}
