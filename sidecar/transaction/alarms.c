#include "sidecar/transaction/alarms.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/timer.h"
#include "store/schedule.h"

#define RINGING_WEIGHT_MAX (4 * MIB)
/* So that no more than a few dozen reads ever stand before that of a request. */
#define WEIGHT_MIN (64 * KIB)
/* An alarm takes room until it rings, even if its transaction has long ended. */
#define WAIT_MAX_MS ((int64_t)HOUR_MS)

enum {
    RECOUNT_PAGE = 4096,
    RECOUNT_RETRY_MS = 1000
};

struct alarms {
    struct shelf *shelf;
    struct alarms_user user;
    struct schedule *schedule;
    uint64_t run; /* Tells this process's alarms from those of earlier ones. */

    struct buffer due; /* One page of the schedule, which is held until all of it has rung. */
    size_t due_at;
    uint64_t ringing_weight;
    struct timer *ringer;

    struct timer *recounter;
    struct transaction_summary last_counted;
    struct buffer last_id;
    struct buffer record; /* Scratch. */
};

static void pack_alarm(struct buffer *out, const struct alarm *alarm)
{
    pack_number(out, alarm->revision);
    pack_number(out, MAX(alarm->weight, WEIGHT_MIN));
    pack_bytes(out, alarm->id);
    pack_number(out, alarm->counted.is_known);
    if (!alarm->counted.is_known)
        return;
    pack_number(out, alarm->counted.state);
    pack_number(out, alarm->counted.type);
    pack_signed(out, alarm->counted.created_wall_ms);
    pack_number(out, alarm->counted.charge);
}

static struct alarm unpack_alarm(struct unpacker *in)
{
    struct alarm alarm = {.revision = unpack_number(in)};

    alarm.weight = unpack_number(in);
    alarm.id = unpack_bytes(in);
    alarm.counted.is_known = unpack_number(in) != 0;
    if (!alarm.counted.is_known)
        return alarm;
    alarm.counted.state = (enum transaction_state)unpack_number(in);
    alarm.counted.type = (enum transaction_type)unpack_number(in);
    alarm.counted.created_wall_ms = unpack_signed(in);
    alarm.counted.charge = unpack_number(in);
    return alarm;
}

static void ring_some(void *context)
{
    struct alarms *alarms = context;
    struct unpacker in = {bytes_after(buffer_bytes(&alarms->due), alarms->due_at)};

    while (in.rest.size > 0 && !in.failed && alarms->ringing_weight < RINGING_WEIGHT_MAX) {
        struct alarm alarm = unpack_alarm(&in);

        alarms->ringing_weight += alarm.weight;
        alarms->user.ring(alarms->user.context, &alarm);
    }
    alarms->due_at = alarms->due.size - in.rest.size;
    if (in.rest.size == 0 || in.failed) {
        buffer_free(&alarms->due);
        alarms->due_at = 0;
        schedule_hold(alarms->schedule, false);
    }
}

static void on_due(void *context, struct store_batch *batch, struct bytes record)
{
    struct alarms *alarms = context;
    struct unpacker in = {record};

    (void)batch;
    if (unpack_sorted(&in) != alarms->run)
        return;
    buffer_append(&alarms->due, in.rest);
    schedule_hold(alarms->schedule, true);
    timer_soon(alarms->ringer);
}

void alarms_set(struct alarms *alarms, const struct alarm *alarm, int64_t due_ms)
{
    struct store_batch *batch = store_begin(alarms->shelf->store);

    alarms->record.size = 0;
    pack_sorted(&alarms->record, alarms->run);
    pack_alarm(&alarms->record, alarm);
    due_ms = MIN(due_ms, schedule_now_ms(alarms->schedule) + WAIT_MAX_MS);
    schedule_add(batch, alarms->schedule, due_ms, buffer_bytes(&alarms->record));
    store_commit_lazily(batch);
}

void alarms_heard(struct alarms *alarms, uint64_t weight)
{
    alarms->ringing_weight -= weight;
    if (alarms->due.size > 0)
        timer_soon(alarms->ringer);
}

struct instant alarms_now(const struct alarms *alarms)
{
    return (struct instant){schedule_now_ms(alarms->schedule), clock_wall_ms()};
}

static void on_open_transaction(void *context, const struct transaction_summary *summary)
{
    struct alarms *alarms = context;
    struct counted counted = {true, summary->state, summary->type, summary->created_wall_ms,
                              summary->charge};

    shelf_count(alarms->shelf, store_begin(alarms->shelf->store), summary);
    alarms_set(alarms, &(struct alarm){summary->id, ANY_REVISION, summary->charge, counted},
               alarms_now(alarms).ms);
    alarms->last_id.size = 0;
    buffer_append(&alarms->last_id, summary->id);
    alarms->last_counted = *summary;
    alarms->last_counted.id = buffer_bytes(&alarms->last_id);
}

static void on_page_stored(void *context, const struct error *err)
{
    const struct alarms *alarms = context;

    (void)err; /* The next read meets it too. */
    timer_soon(alarms->recounter);
}

static void on_page_counted(void *context, bool more, const struct error *err)
{
    struct alarms *alarms = context;

    if (err == NULL && more) {
        store_commit(store_begin(alarms->shelf->store), on_page_stored, alarms);
        return;
    }
    if (err != NULL)
        timer_start(alarms->recounter, RECOUNT_RETRY_MS);
    else
        schedule_hold(alarms->schedule, false);
    alarms->user.started(alarms->user.context, err);
}

static void recount(void *context)
{
    struct alarms *alarms = context;
    struct shelf_query query = {0, TRANSACTION_OPEN_STATES - 1,
                                alarms->last_id.size > 0 ? &alarms->last_counted : NULL,
                                RECOUNT_PAGE};

    shelf_list(alarms->shelf, &query,
               (struct shelf_visitor){on_open_transaction, on_page_counted, alarms});
}

struct alarms *alarms_new(uv_loop_t *loop, struct shelf *shelf, struct alarms_user user)
{
    struct alarms *alarms = NEW(struct alarms);

    *alarms = (struct alarms){.shelf = shelf,
                              .user = user,
                              .run = random_seed(),
                              .ringer = timer_new(loop, ring_some, alarms),
                              .recounter = timer_new(loop, recount, alarms)};
    alarms->schedule = schedule_open(shelf->store, "transactions", on_due, alarms);
    schedule_ignore_clock_jumps(alarms->schedule);
    schedule_hold(alarms->schedule, true);
    recount(alarms);
    return alarms;
}
