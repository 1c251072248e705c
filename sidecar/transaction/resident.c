/* Drives one transaction: read, change, sync, and only then call and answer. */
#include "sidecar/transaction/engine.h"

#include "base/log.h"
#include "sidecar/transaction/trouble.h"

enum {
    JOURNAL_RETRY_MS = 1000,
    RESIDENT_OVERHEAD = 2048,
    IDS_SHOWN_MAX = 100,
};

static struct transaction_request *request_of(struct list *link)
{
    return CONTAINER_OF(link, struct transaction_request, link);
}

static void answer(struct transaction_request *request, const struct transaction *transaction,
                   struct instant now, const struct error *err)
{
    list_remove(&request->link);
    request->done(request, transaction, now, err);
}

static void weigh(struct resident *resident)
{
    resident->engine->resident_size -= resident->size;
    resident->size = RESIDENT_OVERHEAD + resident->shelved.charge;
    resident->engine->resident_size += resident->size;
}

static void release(struct resident *resident)
{
    struct transactions *engine = resident->engine;

    engine->resident_size -= resident->size;
    HASH_DEL(engine->residents, resident);
    transaction_free(resident->transaction);
    free(resident);
}

/* Memory may now be ahead of the disk, so it is dropped. The journal lets nothing be read until it
 * has made the failed write after all. */
static void give_up(struct resident *resident, bool try_again, const struct error *err)
{
    struct transactions *engine = resident->engine;
    struct instant now = alarms_now(engine->alarms);

    attempts_cancel(resident);
    LIST_EACH (link, &resident->served)
        answer(request_of(link), NULL, now, err);
    LIST_EACH (link, &resident->requests)
        answer(request_of(link), NULL, now, err);
    if (try_again)
        alarms_set(engine->alarms,
                   &(struct alarm){resident->id, ANY_REVISION, resident->size, resident->counted},
                   now.ms + JOURNAL_RETRY_MS);
    release(resident);
}

static void on_written(void *context, const struct error *err)
{
    struct resident *resident = context;

    resident->engine->writes--;
    resident->busy = false;
    if (err != NULL)
        give_up(resident, true, err);
    else
        resident_settle(resident);
}

static void log_news(const struct resident *resident, enum transaction_state before)
{
    CLEANUP(buffer_free) struct buffer trouble = {0};

    if (before == TRANSACTION_STUCK) {
        log_info("transaction %s is no longer stuck", resident->id_text);
        return;
    }
    transaction_describe_trouble(resident->transaction, &trouble);
    log_warning("transaction %s is stuck%s: %s", resident->id_text,
                resident->transaction->damaged ? "" : ", and is retried slowly",
                buffer_text(&trouble));
}

static void write_change(struct resident *resident)
{
    struct transactions *engine = resident->engine;
    struct store_batch *batch = store_begin(engine->parts.store);
    struct shelved before = resident->shelved;

    shelf_save(&engine->shelf, batch, resident->id, resident->transaction, &resident->shelved);
    store_commit(batch, on_written, resident);
    engine->writes++;
    resident->transaction->changed = false;
    resident->counted.is_known = resident->transaction->damaged;
    resident->counted.state = resident->shelved.state;
    resident->counted.charge = resident->shelved.charge;
    resident->busy = true;
    resident->alarm_ms = NEVER_MS;
    weigh(resident);
    if (before.definition_size > 0 &&
        (before.state == TRANSACTION_STUCK) != (resident->shelved.state == TRANSACTION_STUCK))
        log_news(resident, before.state);
}

/* The batch is the one that write_change commits, since a publish is a change. */
static void publish(void *context, const struct step_call *call, struct buffer *result)
{
    struct transactions *engine = context;
    struct store_batch *batch = store_begin(engine->parts.store);
    struct bytes rest = call->body;
    struct publication_entry entry;

    buffer_append(result, BYTES("{\"ids\":["));
    for (size_t count = 0; call_next_message(&rest, &entry); count++) {
        struct id_text id = id_format(publisher_add(engine->parts.publisher, batch, &entry));

        if (count < IDS_SHOWN_MAX)
            buffer_printf(result, "%s\"%s\"", count > 0 ? "," : "", id.text);
    }
    buffer_append(result, BYTES("]}"));
    engine->published += call->messages;
}

/* False if a change has to be synced first. */
static bool catch_up(struct resident *resident, struct instant now)
{
    struct transaction *transaction = resident->transaction;

    if (transaction != NULL) {
        transaction_advance(transaction, now, publish, resident->engine);
        attempts_prune(resident);
        if (transaction->changed) {
            write_change(resident);
            return false;
        }
    }
    return true;
}

/* Each request meets a synced transaction, so not even a refusal rests on what a crash could undo.
 */
static bool serve_requests(struct resident *resident, struct instant now)
{
    struct error err;

    while (catch_up(resident, now)) {
        if (list_is_empty(&resident->requests))
            return true;
        struct transaction_request *request = request_of(resident->requests.next);

        if (move_make(resident, request, now, &err) < 0) {
            answer(request, resident->transaction, now, &err);
        } else {
            list_remove(&request->link);
            list_append(&resident->served, &request->link);
        }
    }
    return false;
}

static void begin_calls(struct resident *resident, struct instant now)
{
    int64_t next_ms = attempts_begin(resident, now);

    if (next_ms < resident->alarm_ms) {
        resident->alarm_ms = next_ms;
        alarms_set(resident->engine->alarms,
                   &(struct alarm){resident->id, resident->transaction->revision, resident->size},
                   next_ms);
    }
}

void resident_settle(struct resident *resident)
{
    struct instant now = alarms_now(resident->engine->alarms);

    if (resident->busy || !serve_requests(resident, now))
        return;
    if (resident->transaction != NULL && !resident->engine->stopped) {
        begin_calls(resident, now);
        /* A call that may not be made has failed at once. */
        if (resident->transaction->changed && !catch_up(resident, now))
            return;
    }
    LIST_EACH (link, &resident->served)
        if (move_has_its_answer(resident->transaction, request_of(link)))
            answer(request_of(link), resident->transaction, now, NULL);
    if (list_is_empty(&resident->served) && list_is_empty(&resident->attempts) &&
        (resident->transaction == NULL || !resident->transaction->damaged))
        release(resident);
}

/* An alarm for the present revision is used up, so another is needed. */
static void hear(struct resident *resident, uint64_t revision)
{
    if (resident->transaction != NULL && revision >= resident->transaction->revision)
        resident->alarm_ms = NEVER_MS;
}

static void on_loaded(void *context, struct transaction *transaction, struct shelved shelved,
                      const struct error *err)
{
    struct resident *resident = context;

    alarms_heard(resident->engine->alarms, resident->rung_weight);
    if (err != NULL) {
        give_up(resident, resident->rung_weight > 0 && err->kind == ERROR_UNAVAILABLE, err);
        return;
    }
    resident->transaction = transaction;
    resident->shelved = shelved;
    resident->loaded = true;
    resident->busy = false;
    weigh(resident);
    hear(resident, resident->rung_revision);
    resident_settle(resident);
}

struct resident *resident_obtain(struct transactions *engine, struct bytes id)
{
    struct resident *resident = NULL;

    HASH_FIND(hh, engine->residents, id.data, id.size, resident);
    if (resident != NULL)
        return resident;
    resident = memory_zeroed(1, sizeof(*resident) + id.size + 1);
    resident->engine = engine;
    resident->busy = true;
    resident->id = bytes_at(memcpy(resident->id_text, id.data, id.size), id.size);
    list_init(&resident->requests);
    list_init(&resident->served);
    list_init(&resident->attempts);
    HASH_ADD(hh, engine->residents, id_text, id.size, resident);
    if (engine->started)
        shelf_load(&engine->shelf, id, &resident->counted, on_loaded, resident);
    return resident;
}

void residents_start(void *context, const struct error *err)
{
    struct transactions *engine = context;

    engine->started = err == NULL;
    for (struct resident *resident = engine->residents, *next; resident != NULL; resident = next) {
        next = resident->hh.next;
        if (err != NULL)
            give_up(resident, false, err);
        else
            shelf_load(&engine->shelf, resident->id, &resident->counted, on_loaded, resident);
    }
}

void residents_ring(void *context, const struct alarm *alarm)
{
    struct transactions *engine = context;

    if (engine->stopped)
        return;
    struct resident *resident = resident_obtain(engine, alarm->id);

    if (!resident->loaded) {
        resident->rung_revision = MAX(resident->rung_revision, alarm->revision);
        resident->rung_weight += alarm->weight;
        if (alarm->counted.is_known)
            resident->counted = alarm->counted;
        return;
    }
    alarms_heard(engine->alarms, alarm->weight);
    hear(resident, alarm->revision);
    resident_settle(resident);
}
