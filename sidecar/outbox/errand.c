#include "sidecar/outbox/errand.h"

#include "base/clock.h"

static int lock(struct errand *errand, struct error *err)
{
    if (errand->table == NULL)
        errand->table = outbox_table_open(errand->settings, err);
    int won = errand->table != NULL ? outbox_table_try_lock(errand->table, err) : -1;

    errand->has_lock = won > 0;
    return won;
}

static int settle(struct errand *errand, struct error *err)
{
    const struct scan *scan = errand->scan;
    struct outbox_table *table = errand->table;

    if (scan->has_mark) {
        int64_t end = scan_settling_end(scan);
        int settled = table->driver->is_settled(table->session, scan->settled, end, err);

        errand->is_settled = settled > 0;
        if (settled <= 0 || end < scan->marked)
            return settled;
    }
    errand->marked = scan->highest;
    return outbox_table_mark(table, &errand->marked, err);
}

static int do_kind(struct errand *errand, struct error *err)
{
    switch (errand->kind) {
    case ERRAND_LOCK:
        return lock(errand, err);
    case ERRAND_LIST:
        return outbox_table_list(errand->table, &errand->listing, err);
    case ERRAND_LOAD:
        return batch_load(&errand->picked, errand->table, errand->limits, err);
    case ERRAND_SETTLE:
        return settle(errand, err);
    case ERRAND_PING:
        return outbox_table_execute(errand->table, "SELECT 1", err);
    case ERRAND_DELETE:
    case ERRAND_CLOSE:
        break;
    }
    return 0;
}

void errand_run(struct errand *errand)
{
    struct error *err = &errand->failure;

    errand->started_us = clock_steady_us();
    errand->failed =
        errand->finished.count > 0 && batch_delete(&errand->finished, errand->table, err) < 0;
    uint64_t deleted_us = clock_steady_us();

    errand->failed = errand->failed || do_kind(errand, err) < 0;
    errand->took_us = clock_steady_us() - deleted_us;
    if (errand->failed || errand->kind == ERRAND_CLOSE) {
        outbox_table_close(errand->table);
        errand->table = NULL;
        return;
    }
    const struct outbox_table *table = errand->table;

    errand->has_news = table->driver->take_news != NULL && table->driver->take_news(table->session);
}
