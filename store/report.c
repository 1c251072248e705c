/* What the store tells of itself: the alarm after damage, its status and its metrics. */
#include "base/log.h"
#include "base/memory.h"
#include "store/internal.h"

/* Looked up each time, so that the alarm ends when a person removes the copy. */
static char *damaged_copy(const struct store *store)
{
    return store->damaged ? folder_find_damaged_copy(&store->disk.folder) : NULL;
}

void store_report_damage(struct store *store)
{
    CLEANUP(release_memory) char *copy = folder_find_damaged_copy(&store->disk.folder);

    store->damaged = copy != NULL;
    if (copy != NULL)
        log_error("the journal was damaged, and accepted messages may be lost. What could be read "
                  "is kept. The files as they were are in %s; remove that folder to end this alarm",
                  copy);
}

bool store_has_reported_damage(const struct store *store)
{
    CLEANUP(release_memory) char *copy = damaged_copy(store);

    return copy != NULL;
}

static const char *state_of(const struct store *store)
{
    if (folder_space(&store->disk.folder).free < store_space_needed(store, 0))
        return "disk_full";
    if (store->commits.broken)
        return "failing";
    return store_room(store) == 0 ? "full" : "ok";
}

json_t *store_status(const struct store *store)
{
    CLEANUP(release_memory) char *copy = damaged_copy(store);
    json_t *status = json_pack(
        "{s:o, s:s, s:i, s:b, s:I, s:I}", "path", json_readable(bytes_of(store->settings->path)),
        "state", state_of(store), "format", JOURNAL_FORMAT, "ephemeral", store->settings->ephemeral,
        "size", (json_int_t)store->used, "max_size", (json_int_t)store->settings->max_size);

    if (store->commits.broken)
        json_object_set_new(status, "error", json_readable(bytes_of(store->commits.cause.message)));
    if (copy != NULL)
        json_object_set_new(status, "damage",
                            json_pack("{s:o, s:I}", "copy", json_readable(bytes_of(copy)),
                                      "lost_messages", (json_int_t)store->counters.lost_records));
    return status;
}

static const struct metric size_metric = {"outrider_journal_bytes", METRIC_GAUGE,
                                          "What the journal holds, as counted against its quota."};
static const struct metric quota_metric = {"outrider_journal_max_bytes", METRIC_GAUGE,
                                           "The journal's quota."};
static const struct metric free_metric = {"outrider_journal_disk_free_bytes", METRIC_GAUGE,
                                          "Free space on the journal's volume."};
static const struct metric writable_metric = {"outrider_journal_writable", METRIC_GAUGE,
                                              "0 while the journal's disk is full or fails."};
static const struct metric records_metric = {"outrider_journal_appends_total", METRIC_COUNTER,
                                             "Messages written to the journal's queues."};
static const struct metric syncs_metric = {"outrider_journal_syncs_total", METRIC_COUNTER,
                                           "Synced writes to the journal."};
static const struct metric sync_time_metric = {"outrider_journal_sync_seconds", METRIC_HISTOGRAM,
                                               "How long a synced write takes."};
static const struct metric failures_metric = {
    "outrider_journal_failures_total", METRIC_COUNTER,
    "Failures after which the journal had to be reopened."};
static const struct metric damaged_metric = {
    "outrider_journal_damaged", METRIC_GAUGE,
    "1 while the journal's folder holds a copy of damaged files."};
static const struct metric lost_metric = {"outrider_journal_lost_messages_total", METRIC_COUNTER,
                                          "Messages found to be missing from the journal."};

void store_metrics(const struct store *store, struct metrics *out)
{
    const struct store_counters *counters = &store->counters;
    uint64_t free_size = folder_space(&store->disk.folder).free;

    metrics_add(out, &size_metric, NULL, (double)store->used);
    metrics_add(out, &quota_metric, NULL, (double)store->settings->max_size);
    metrics_add(out, &free_metric, NULL, (double)free_size);
    metrics_add(out, &writable_metric, NULL,
                !store->commits.broken && free_size >= store_space_needed(store, 0));
    metrics_add(out, &records_metric, NULL, (double)counters->records);
    metrics_add(out, &syncs_metric, NULL, (double)counters->syncs);
    metrics_add_histogram(out, &sync_time_metric, NULL, &counters->sync_time);
    metrics_add(out, &failures_metric, NULL, (double)counters->failures);
    metrics_add(out, &damaged_metric, NULL, store_has_reported_damage(store));
    metrics_add(out, &lost_metric, NULL, (double)counters->lost_records);
}
