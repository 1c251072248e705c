/* Preloaded into a process, moves its clocks by the whole days in the file that CLOCK_DAYS names.
 * libfaketime would do, but it misses C11's cnd_timedwait, on which librdkafka waits. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */

enum {
    DAY_S = 24 * 60 * 60,
    LONGER_THAN_ANY_UPTIME_S = 1000 * 1000 * 1000
};

static const struct {
    atomic_int wall;
    atomic_int monotonic;
} * days;

__attribute__((constructor)) static void map_days(void)
{
    const char *path = getenv("CLOCK_DAYS");
    int file = path == NULL ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    const void *mapped = mmap(NULL, sizeof *days, PROT_READ, MAP_SHARED, file, 0);

    if (mapped == MAP_FAILED)
        abort();
    close(file);
    days = mapped;
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);

    if (days != NULL && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        now->tv_sec += (time_t)days->wall * DAY_S;
    if (days != NULL && (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE))
        now->tv_sec += (time_t)days->monotonic * DAY_S;
    return result;
}

int timespec_get(struct timespec *now, int base)
{
    clock_gettime(CLOCK_REALTIME, now);
    return base;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone)
{
    struct timespec exact;

    (void)zone;
    clock_gettime(CLOCK_REALTIME, &exact);
    *now = (struct timeval){.tv_sec = exact.tv_sec, .tv_usec = exact.tv_nsec / 1000};
    return 0;
}

time_t time(time_t *out)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    if (out != NULL)
        *out = now.tv_sec;
    return now.tv_sec;
}

/* The kernel's clocks have not moved, so take the days out of a deadline again. Rounding finds
 * them even if the clock has jumped since the deadline was worked out. */
int pthread_cond_timedwait(pthread_cond_t *restrict condition, pthread_mutex_t *restrict mutex,
                           const struct timespec *restrict deadline)
{
    clockid_t clock =
        deadline->tv_sec < LONGER_THAN_ANY_UPTIME_S ? CLOCK_MONOTONIC : CLOCK_REALTIME;
    struct timespec real = *deadline;
    struct timespec now;

    syscall(SYS_clock_gettime, clock, &now);
    time_t ahead_s = deadline->tv_sec - now.tv_sec;
    real.tv_sec -= (ahead_s + (ahead_s < 0 ? -DAY_S : DAY_S) / 2) / DAY_S * DAY_S;
    return pthread_cond_clockwait(condition, mutex, clock, &real);
}

int cnd_timedwait(cnd_t *restrict condition, mtx_t *restrict mutex,
                  const struct timespec *restrict deadline)
{
    int error =
        pthread_cond_timedwait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex, deadline);

    if (error == ETIMEDOUT)
        return thrd_timedout;
    return error == 0 ? thrd_success : thrd_error;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
