#include "base/timer.h"

#include "base/memory.h"

struct timer {
    uv_timer_t delay;
    uv_idle_t soon; /* A zero delay could starve I/O by restarting itself; this cannot. */
    done_fn *fire;
    void *context;
    int open_handles;
};

struct timer *timer_new(uv_loop_t *loop, done_fn *fire, void *context)
{
    struct timer *timer = NEW(struct timer);

    *timer = (struct timer){.fire = fire, .context = context, .open_handles = 2};
    uv_timer_init(loop, &timer->delay);
    uv_idle_init(loop, &timer->soon);
    timer->delay.data = timer->soon.data = timer;
    return timer;
}

static void on_closed(uv_handle_t *handle)
{
    struct timer *timer = handle->data;

    if (--timer->open_handles == 0)
        free(timer);
}

void timer_free(struct timer *timer)
{
    if (timer == NULL)
        return;
    uv_close((uv_handle_t *)&timer->delay, on_closed);
    uv_close((uv_handle_t *)&timer->soon, on_closed);
}

static void on_delay(uv_timer_t *handle)
{
    struct timer *timer = handle->data;

    timer->fire(timer->context);
}

static void on_soon(uv_idle_t *handle)
{
    struct timer *timer = handle->data;

    uv_idle_stop(handle);
    timer->fire(timer->context);
}

void timer_start(struct timer *timer, uint64_t delay_ms)
{
    uv_update_time(timer->delay.loop);
    uv_timer_start(&timer->delay, on_delay, MAX(delay_ms, 1), 0);
}

void timer_start_by(struct timer *timer, uint64_t delay_ms)
{
    if (!uv_is_active((uv_handle_t *)&timer->delay) ||
        uv_timer_get_due_in(&timer->delay) > delay_ms)
        timer_start(timer, delay_ms);
}

void timer_soon(struct timer *timer)
{
    uv_idle_start(&timer->soon, on_soon);
}

void timer_stop(struct timer *timer)
{
    uv_timer_stop(&timer->delay);
    uv_idle_stop(&timer->soon);
}
