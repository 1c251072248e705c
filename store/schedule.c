/* Records lie on disk in the order due. Memory holds only a place that none is before, and the
 * records of one page while they fire. */
#include "store/schedule.h"

#include "base/clock.h"
#include "base/memory.h"
#include "store/changes.h"
#include "store/internal.h"

#define PAGE_SIZE_MAX (512 * KIB)
/* Timers run on the steady clock, so a long wait must look up now and then for a clock jump. */
#define WAIT_MS_MAX (5 * SECOND_MS)
#define RETRY_DELAY_MS SECOND_MS

struct slot {
    uint64_t due_ms;
    uint64_t number; /* Counts the records ever added. */
};

static const struct slot nowhere = {UINT64_MAX, 0};

struct schedule {
    struct store *store;
    struct schedule *next;
    struct member member;
    char *name;
    schedule_due_fn *due;
    void *context;
    struct timer *timer;
    bool held;
    bool steady;
    int64_t steady_offset_ms;

    uint64_t count;
    uint64_t size;
    uint64_t next_number;
    /* The earliest record in the open group, in the sealed one, and on disk. */
    struct slot first_open;
    struct slot first_sealed;
    struct slot first_written;

    /* One page at a time is read, fired, and deleted. */
    enum {
        PAGE_NONE,
        PAGE_READING,
        PAGE_FIRED,
        PAGE_SEALED
    } page_state;
    struct read read;
    struct slot page_start;
    struct slot page_end; /* The first record that is not in it. */
    uint64_t page_until_ms;
    struct buffer page; /* Packed keys and records. */
    uint64_t fired_count;
    uint64_t fired_size;
};

static struct slot earlier(struct slot a, struct slot b)
{
    return a.due_ms < b.due_ms || (a.due_ms == b.due_ms && a.number < b.number) ? a : b;
}

static bool is_nowhere(struct slot slot)
{
    return slot.due_ms == nowhere.due_ms;
}

static struct slot first_of_all(const struct schedule *schedule)
{
    return earlier(earlier(schedule->first_open, schedule->first_sealed),
                   earlier(schedule->first_written, schedule->page_start));
}

static struct bytes key_of(struct buffer *out, const struct schedule *schedule, struct slot slot)
{
    key_numbered(out, KEY_SCHEDULE, bytes_of(schedule->name), slot.due_ms);
    pack_sorted(out, slot.number);
    return buffer_bytes(out);
}

static struct slot slot_of(struct bytes key)
{
    struct unpacker in = {bytes_after(key, 1)};
    struct slot slot;

    unpack_bytes(&in);
    slot.due_ms = unpack_sorted(&in);
    slot.number = unpack_sorted(&in);
    return slot;
}

/* The summary may be short after damage, so nothing goes below zero. */
static void deduct(struct schedule *schedule, uint64_t count, uint64_t size)
{
    size = MIN(size, schedule->size);
    schedule->count -= MIN(count, schedule->count);
    schedule->size -= size;
    schedule->store->used -= size;
}

static void arm(struct schedule *schedule)
{
    uint64_t now_ms = (uint64_t)schedule_now_ms(schedule);
    uint64_t due_ms = schedule->first_written.due_ms;

    if (schedule->page_state != PAGE_NONE || is_nowhere(schedule->first_written))
        return;
    if (due_ms <= now_ms)
        timer_soon(schedule->timer);
    else
        timer_start(schedule->timer, MIN(due_ms - now_ms, WAIT_MS_MAX));
}

/* On a worker. */
static bool add_to_page(void *context, struct bytes key, struct bytes record)
{
    struct schedule *schedule = context;
    struct slot slot = slot_of(key);

    if (slot.due_ms > schedule->page_until_ms || schedule->page.size >= PAGE_SIZE_MAX) {
        schedule->page_end = slot;
        return false;
    }
    pack_bytes(&schedule->page, key);
    pack_bytes(&schedule->page, record);
    return true;
}

/* On a worker. */
static int read_page(struct read *read, struct database *database, struct error *err)
{
    struct schedule *schedule = CONTAINER_OF(read, struct schedule, read);
    CLEANUP(buffer_free) struct buffer lower = {0};
    CLEANUP(buffer_free) struct buffer upper = {0};
    struct key_range range = {key_of(&lower, schedule, schedule->page_start),
                              key_of(&upper, schedule, nowhere)};

    return database_scan(database, range, add_to_page, schedule, err);
}

static void fire_page(struct schedule *schedule)
{
    struct store_batch *batch = store_begin(schedule->store);
    struct unpacker in = {buffer_bytes(&schedule->page)};

    schedule->page_state = PAGE_FIRED;
    while (in.rest.size > 0) {
        struct bytes key = unpack_bytes(&in);
        struct bytes record = unpack_bytes(&in);

        changes_delete(&batch->changes, key);
        deduct(schedule, 1, entry_size(key, record));
        schedule->fired_count++;
        schedule->fired_size += entry_size(key, record);
        schedule->due(schedule->context, batch, record);
    }
    member_join(&schedule->member, batch);
    store_commit(batch, NULL, NULL);
}

static void on_page_read(struct read *read, const struct error *err)
{
    struct schedule *schedule = CONTAINER_OF(read, struct schedule, read);
    bool usable = err == NULL && !schedule->store->commits.closing;

    schedule->first_written =
        earlier(schedule->first_written, usable ? schedule->page_end : schedule->page_start);
    schedule->page_start = nowhere;
    schedule->page_state = PAGE_NONE;
    if (!usable)
        timer_start(schedule->timer, RETRY_DELAY_MS);
    else if (schedule->page.size > 0)
        fire_page(schedule);
    else
        arm(schedule);
    buffer_free(&schedule->page);
    if (is_nowhere(first_of_all(schedule)))
        deduct(schedule, schedule->count, schedule->size); /* Whatever damage took. */
}

static void on_timer(void *context)
{
    struct schedule *schedule = context;
    uint64_t now_ms = (uint64_t)schedule_now_ms(schedule);

    if (schedule->page_state != PAGE_NONE || schedule->held || schedule->store->commits.closing)
        return;
    if (schedule->first_written.due_ms > now_ms) {
        arm(schedule);
        return;
    }
    schedule->page_state = PAGE_READING;
    schedule->page_start = schedule->first_written;
    schedule->page_end = schedule->first_written = nowhere;
    schedule->page_until_ms = now_ms;
    reads_add(schedule->store, &schedule->read);
}

static void seal(struct member *member, struct buffer *changes)
{
    struct schedule *schedule = CONTAINER_OF(member, struct schedule, member);
    struct store *store = schedule->store;

    schedule->first_sealed = schedule->first_open;
    schedule->first_open = nowhere;
    if (schedule->page_state == PAGE_FIRED)
        schedule->page_state = PAGE_SEALED;
    struct schedule_summary summary = {schedule->count, schedule->size, schedule->next_number,
                                       first_of_all(schedule).due_ms};

    changes_put(changes, key_of_summary(&store->key, KEY_SCHEDULE, bytes_of(schedule->name)),
                schedule_summary_pack(&store->value, summary));
}

static void on_written(struct member *member)
{
    struct schedule *schedule = CONTAINER_OF(member, struct schedule, member);

    schedule->first_written = earlier(schedule->first_written, schedule->first_sealed);
    schedule->first_sealed = nowhere;
    if (schedule->page_state == PAGE_SEALED) {
        sweeper_note(schedule->store->sweeper, KEY_SCHEDULE, bytes_of(schedule->name),
                     schedule->page_until_ms + 1, schedule->fired_size);
        schedule->fired_count = schedule->fired_size = 0;
        schedule->page_state = PAGE_NONE;
    }
    arm(schedule);
}

struct schedule *schedule_open(struct store *store, const char *name, schedule_due_fn *due,
                               void *context)
{
    struct schedule *schedule = NEW(struct schedule);
    struct schedule_summary summary =
        schedule_summary_unpack(store_summary(store, KEY_SCHEDULE, name));

    *schedule = (struct schedule){
        .store = store,
        .next = store->schedules,
        .name = text_copy(name),
        .due = due,
        .context = context,
        .timer = timer_new(store->loop, on_timer, schedule),
        .count = summary.count,
        .size = summary.size,
        .next_number = summary.next_number,
        .first_open = nowhere,
        .first_sealed = nowhere,
        .first_written = summary.count > 0 ? (struct slot){summary.first_due_ms} : nowhere,
        .page_start = nowhere,
        .read = {.work = read_page, .done = on_page_read, .size = PAGE_SIZE_MAX}};
    store->schedules = schedule;
    member_init(&schedule->member, seal, on_written);
    store->used += schedule->size;
    arm(schedule);
    return schedule;
}

void schedules_free(struct schedule *first)
{
    for (struct schedule *schedule = first, *next; schedule != NULL; schedule = next) {
        next = schedule->next;
        timer_free(schedule->timer);
        free(schedule->name);
        free(schedule);
    }
}

void schedule_ignore_clock_jumps(struct schedule *schedule)
{
    schedule->steady = true;
    schedule->steady_offset_ms = clock_wall_ms() - (int64_t)clock_steady_ms();
}

int64_t schedule_now_ms(const struct schedule *schedule)
{
    return schedule->steady ? (int64_t)clock_steady_ms() + schedule->steady_offset_ms
                            : clock_wall_ms();
}

void schedule_hold(struct schedule *schedule, bool held)
{
    if (schedule->held && !held)
        arm(schedule);
    schedule->held = held;
}

void schedule_add(struct store_batch *batch, struct schedule *schedule, int64_t due_wall_ms,
                  struct bytes record)
{
    struct slot slot = {(uint64_t)MAX(due_wall_ms, 1), schedule->next_number++};
    struct bytes key = key_of(&schedule->store->key, schedule, slot);

    changes_put(&batch->changes, key, record);
    schedule->count++;
    schedule->size += entry_size(key, record);
    schedule->store->used += entry_size(key, record);
    schedule->first_open = earlier(schedule->first_open, slot);
    member_join(&schedule->member, batch);
}

/* A fired record counts until what became of it is synced, so it is never counted nowhere. */
uint64_t schedule_count(const struct schedule *schedule)
{
    return schedule->count + schedule->fired_count;
}

int64_t schedule_next_wall_ms(const struct schedule *schedule)
{
    struct slot first = first_of_all(schedule);

    return is_nowhere(first) ? 0 : (int64_t)first.due_ms;
}
