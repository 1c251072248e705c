/* librdkafka uses C11 threads, which glibc makes without the calls that ThreadSanitizer watches: it
 * crashes in such a thread, and sees none of its locks. In a build with ThreadSanitizer these take
 * their place. glibc gives both kinds of lock one layout, so the other calls need no change. */
#include <errno.h>
#include <pthread.h>
#include <threads.h>

#include "base/memory.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */

struct start {
    thrd_start_t run;
    void *argument;
};

static int outcome_of(int error)
{
    if (error == ETIMEDOUT)
        return thrd_timedout;
    return error == 0 ? thrd_success : thrd_error;
}

static void *run_thread(void *context)
{
    struct start start = *(struct start *)context;

    free(context);
    return (void *)(intptr_t)start.run(start.argument); /* NOLINT(performance-no-int-to-ptr) */
}

int thrd_create(thrd_t *thread, thrd_start_t run, void *argument)
{
    struct start *start = NEW(struct start);

    *start = (struct start){run, argument};
    return outcome_of(pthread_create(thread, NULL, run_thread, start));
}

int thrd_join(thrd_t thread, int *result)
{
    void *returned = NULL;
    int error = pthread_join(thread, &returned);

    if (result != NULL)
        *result = (int)(intptr_t)returned;
    return outcome_of(error);
}

int mtx_lock(mtx_t *mutex)
{
    return outcome_of(pthread_mutex_lock((pthread_mutex_t *)mutex));
}

int mtx_unlock(mtx_t *mutex)
{
    return outcome_of(pthread_mutex_unlock((pthread_mutex_t *)mutex));
}

int cnd_wait(cnd_t *condition, mtx_t *mutex)
{
    return outcome_of(pthread_cond_wait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex));
}

int cnd_timedwait(cnd_t *restrict condition, mtx_t *restrict mutex,
                  const struct timespec *restrict until)
{
    return outcome_of(
        pthread_cond_timedwait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex, until));
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
