/* Reads take turns on one worker, many a trip. That bounds their memory whatever the number of
 * queues, and spares a wake-up for each. */
#include "base/log.h"
#include "base/memory.h"
#include "base/worker.h"
#include "store/internal.h"

#define TRIP_SIZE MIB

static struct read *read_of(struct list *link)
{
    return CONTAINER_OF(link, struct read, link);
}

static void run_reads(void *context)
{
    struct store *store = context;
    struct error err;

    LIST_EACH (link, &store->reads.running) {
        struct read *read = read_of(link);

        if (read->work(read, store->disk.database, &err) < 0) {
            read->failure = NEW(struct error);
            *read->failure = err;
        }
    }
}

static void finish(struct store *store, struct read *read)
{
    CLEANUP(release_memory) struct error *failure = read->failure;

    if (failure != NULL) {
        if (database_error_is_damage(failure))
            commits_fail(store, failure);
        else
            log_error("the journal cannot be read: %s", failure->message);
        failure->kind = ERROR_UNAVAILABLE;
        error_wrap(failure, "the journal cannot be read at present");
    }
    read->done(read, failure);
}

static void on_reads_finished(void *context)
{
    struct store *store = context;
    struct list finished;

    list_init(&finished);
    list_append_all(&finished, &store->reads.running);
    LIST_EACH (link, &finished)
        finish(store, read_of(link));
    timer_soon(store->reads.advance);
    timer_soon(store->commits.advance);
}

static void refuse_reads(struct store *store, const struct error *err)
{
    struct list refused;

    list_init(&refused);
    LIST_EACH (link, &store->reads.waiting)
        if (read_of(link)->needs_latest || store->commits.closing) {
            list_remove(link);
            list_append(&refused, link);
        }
    LIST_EACH (link, &refused)
        read_of(link)->done(read_of(link), err);
}

static void on_advance(void *context)
{
    struct store *store = context;
    struct reads *reads = &store->reads;
    struct error err;
    bool held_up = commits_check(store, &err) < 0;
    size_t size = 0;

    if (held_up)
        refuse_reads(store, &err);
    if (!list_is_empty(&reads->running) || !commits_allow_workers(store))
        return;
    LIST_EACH (link, &reads->waiting) {
        if (size >= TRIP_SIZE || (held_up && read_of(link)->needs_latest))
            break;
        size += read_of(link)->size;
        list_remove(link);
        list_append(&reads->running, link);
    }
    if (!list_is_empty(&reads->running))
        worker_run(store->loop, run_reads, on_reads_finished, store);
}

void reads_start(struct store *store)
{
    list_init(&store->reads.waiting);
    list_init(&store->reads.running);
    store->reads.advance = timer_new(store->loop, on_advance, store);
}

void reads_add(struct store *store, struct read *read)
{
    read->failure = NULL;
    list_append(&store->reads.waiting, &read->link);
    timer_soon(store->reads.advance);
}

void reads_add_after(struct store *store, struct read *read, uint64_t tables)
{
    struct commits *commits = &store->commits;
    bool writing = !commits->broken && !commits->closing;

    read->needs_latest = true;
    if (writing && (commits->open.tables_promised & tables) != 0) {
        list_append(&commits->open.reads, &read->link);
        commits_hurry(store);
    } else if (writing && (commits->sealed.tables_promised & tables) != 0) {
        list_append(&commits->sealed.reads, &read->link);
    } else {
        reads_add(store, read);
    }
}

void reads_resume(struct store *store, struct store_batch *group)
{
    list_append_all(&store->reads.waiting, &group->reads);
    timer_soon(store->reads.advance);
}
