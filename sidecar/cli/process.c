#include "sidecar/cli/process.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "sidecar/cli/command.h"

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
    /* Left to itself it raises both after one large request, and then keeps several of them. */
    mallopt(M_MMAP_THRESHOLD, 512 * KIB);
    mallopt(M_TRIM_THRESHOLD, 4 * MIB);
#endif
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
