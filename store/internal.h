/* What the parts of the store share. Loop thread only, except where it says otherwise.
 *
 * Memory is always right, and the disk follows: a write that fails is kept and made again once the
 * database has been reopened. So no part ever has to undo a change. */
#pragma once

#include "base/list.h"
#include "base/timer.h"
#include "store/disk.h"
#include "store/store.h"
#include "store/summaries.h"

/* A queue, table or schedule, as the commits see it. */
struct member {
    /* Its group is about to be written: adds what is still missing, such as the summary. */
    void (*seal)(struct member *member, struct buffer *changes);
    /* Its group is synced. Must not call the store's users. */
    void (*written)(struct member *member);
    struct list in_open;
    struct list in_sealed;
};

/* Not one batch but the group of all that will share a sync. */
struct store_batch {
    struct store *store;
    struct buffer changes;
    struct buffer waiters;
    struct list members;
    struct list reads; /* That must see this group. */
    /* Sets of tables, a bit each: those changed by the batch in the making, and by batches that
     * count as visible although they are not written. */
    uint64_t tables_changed;
    uint64_t tables_promised;
    bool used; /* It has something to write. */
    bool due;  /* It is written as soon as the disk is free. */
};

enum job {
    JOB_NONE,
    JOB_WRITE,
    JOB_RECOVER, /* And then write the sealed group, if it is `used`. */
    JOB_CLOSE,
};

/* store/jobs.c. During a job, its thread owns the outcome, the disk and the sealed changes. */
struct jobs {
    enum job current;
    bool failed;
    struct error error;
    uint64_t took_us;
    uv_thread_t thread;
    uv_sem_t ready;
    uv_sem_t done; /* Never blocks. It hands the memory back, which a wake-up need not do. */
    uv_async_t finished;
};

/* store/commit.c */
struct commits {
    struct store_batch open;
    struct store_batch sealed;
    struct timer *advance;
    struct timer *lazy;
    struct timer *retry;
    size_t recent_waiters[2]; /* Of the last two groups. */
    struct jobs jobs;

    bool broken; /* The database must be reopened before the next write. */
    bool recovery_due;
    bool answers_wait; /* For the first recovery, which may yet make the write succeed. */
    enum remedy remedy;
    uint64_t recoveries_failed;
    struct error cause;

    bool closing;
    bool closed;
    done_fn *close_done;
    void *close_context;
};

/* A read is part of its owner's object, which lasts until `done`. */
struct read {
    int (*work)(struct read *read, struct database *database, struct error *err); /* On a worker. */
    void (*done)(struct read *read, const struct error *err);
    size_t size;       /* About the most memory that it takes. */
    bool needs_latest; /* Fails while writes are held up. Otherwise it sees what is on disk. */
    struct error *failure;
    struct list link;
};

/* store/reads.c */
struct reads {
    struct list waiting;
    struct list running;
    struct timer *advance;
};

struct store_counters {
    uint64_t records;
    uint64_t syncs;
    uint64_t failures;
    uint64_t lost_records;
    struct histogram sync_time;
};

struct store {
    uv_loop_t *loop;
    const struct store_settings *settings;
    struct disk disk;
    struct commits commits;
    struct reads reads;
    struct sweeper *sweeper;
    struct queues *queues;
    struct table *tables;
    struct schedule *schedules;

    uint64_t used;          /* Of the quota. */
    uint64_t used_outside;  /* By tables with a budget of their own. */
    uint64_t unwritten;     /* Of records that are appended and not yet synced. */
    uint64_t free_space;    /* Of the disk, */
    uint64_t free_space_ms; /* at this loop time. */
    bool disk_was_full;
    bool damaged; /* At some time since the start. */
    struct store_counters counters;

    struct buffer summaries; /* Of tables and schedules at the start: packed keys and values. */
    struct buffer key;       /* Scratch. */
    struct buffer value;     /* Scratch. */
};

/* store/store.c */

/* The summary that a table or schedule had at the start. Null if it had none. */
struct bytes store_summary(struct store *store, enum key_kind kind, const char *name);

/* store/quota.c */

/* What new work may still take of the quota. */
uint64_t store_room(const struct store *store);
/* The free space that the disk must have to take `size` more bytes. */
uint64_t store_space_needed(const struct store *store, size_t size);

/* store/report.c */

/* Logs that there is a copy of damaged files, if there is one. */
void store_report_damage(struct store *store);
bool store_has_reported_damage(const struct store *store);

/* store/commit.c */

void commits_start(struct store *store);
void commits_start_writer(struct store *store);
void commits_free(struct store *store);
/* Starts the next job, if one is due and nothing is in its way. */
void commits_advance(struct store *store);
/* Has the database reopened. New work is refused until then. */
void commits_break(struct store *store, enum remedy remedy, const struct error *cause);
/* The same after a failure of the database, with the remedy that suits it. */
void commits_fail(struct store *store, const struct error *cause);
/* Has the open group written at once. */
void commits_hurry(struct store *store);
/* Whether a worker may start to use the database. */
bool commits_allow_workers(const struct store *store);
/* 0 if writes go ahead, or ERROR_UNAVAILABLE with the reason. */
int commits_check(const struct store *store, struct error *err);

void member_init(struct member *member, void (*seal)(struct member *, struct buffer *),
                 void (*written)(struct member *));
/* Makes it part of the open group. */
void member_join(struct member *member, struct store_batch *batch);
bool member_is_written(const struct member *member);

/* store/jobs.c */

/* `finished` gets a handle whose data is the store, and closes it after JOB_CLOSE. */
void jobs_start_thread(struct store *store, uv_async_cb finished);
/* No job may be under way. */
void jobs_begin(struct jobs *jobs, enum job job);
/* The job that has just ended, once, and otherwise JOB_NONE. JOB_CLOSE also ends the thread. */
enum job jobs_collect(struct jobs *jobs);
/* After JOB_CLOSE. */
void jobs_free(struct jobs *jobs);

/* store/reads.c */

void reads_start(struct store *store);
void reads_add(struct store *store, struct read *read);
/* The same once the promised changes to `tables` are written. */
void reads_add_after(struct store *store, struct read *read, uint64_t tables);
/* Lets the reads go on that waited for `group`, or for the database. */
void reads_resume(struct store *store, struct store_batch *group);

/* store/sweep.c */

struct sweeper *sweeper_new(struct store *store);
void sweeper_free(struct sweeper *sweeper);
/* Says that about `size` bytes of a queue, table or schedule were deleted, and that this is
 * written. All were before the key with the number `before`. */
void sweeper_note(struct sweeper *sweeper, enum key_kind kind, struct bytes name, uint64_t before,
                  uint64_t size);
bool sweeper_is_running(const struct sweeper *sweeper);

/* store/queue.c, store/table.c, store/schedule.c */

struct queues *queues_new(struct store *store);
/* Restores a queue, or the serial floor, from its summary. */
void queues_restore(struct queues *queues, enum key_kind kind, struct bytes name,
                    struct bytes summary);
void queues_free(struct queues *queues);
void tables_free(struct table *first);
void schedules_free(struct schedule *first);
