/* Opening the store, its quota, and what it reports. */
#include "base/log.h"
#include "base/memory.h"
#include "base/units.h"
#include "store/internal.h"

enum {
    RESERVE_DIVISOR = 16 /* This fraction of the quota is for deletes and decisions. */
};

static const struct setting rows[] = {
    {.name = "path",
     .type = SETTING_TEXT,
     .at = offsetof(struct store_settings, path),
     .preset = "./outrider-data",
     .help = "The journal's folder. It is created if it is missing, and must hold nothing else."},
    {.name = "max_size",
     .type = SETTING_SIZE,
     .at = offsetof(struct store_settings, max_size),
     .preset = "1GiB",
     .min = "64KiB",
     .help = "How much the journal may hold. Past it, publishing answers 503."},
    {.name = "ephemeral",
     .type = SETTING_FLAG,
     .at = offsetof(struct store_settings, ephemeral),
     .preset = "false",
     .help = "Whether the disk dies with the pod. If so, every publish waits for Kafka."},
    {0},
};

const struct setting_table store_setting_table = {rows, sizeof(struct store_settings)};

static bool keep_summary(void *context, struct bytes key, struct bytes value)
{
    pack_bytes(context, key);
    pack_bytes(context, value);
    return true;
}

static int read_summaries(struct store *store, struct buffer *out, struct error *err)
{
    struct key_range range = {bytes_at(&(char){KEY_SUMMARY}, 1),
                              bytes_at(&(char){KEY_SUMMARY + 1}, 1)};

    out->size = 0;
    return database_scan(store->disk.database, range, keep_summary, out, err);
}

static void restore(struct store *store, struct bytes summaries)
{
    for (struct unpacker in = {summaries}; in.rest.size > 0;) {
        struct bytes key = unpack_bytes(&in);
        struct bytes value = unpack_bytes(&in);
        enum key_kind kind = (enum key_kind)key.data[1];

        if (kind == KEY_QUEUE || kind == KEY_SERIAL_FLOOR)
            queues_restore(store->queues, kind, bytes_after(key, 2), value);
        else
            keep_summary(&store->summaries, key, value);
    }
}

struct bytes store_summary(struct store *store, enum key_kind kind, const char *name)
{
    struct bytes wanted = key_of_summary(&store->key, kind, bytes_of(name));

    for (struct unpacker in = {buffer_bytes(&store->summaries)}; in.rest.size > 0;) {
        struct bytes key = unpack_bytes(&in);
        struct bytes value = unpack_bytes(&in);

        if (bytes_equal(key, wanted))
            return value;
    }
    return BYTES_NULL;
}

/* A journal that can only be read, as on a full disk, still starts and sends what it holds. */
static int load(struct store *store, struct error *err)
{
    CLEANUP(buffer_free) struct buffer summaries = {0};
    struct error cause;
    bool writable = disk_recover(&store->disk, &cause) == 0;

    if (store->disk.database == NULL) {
        *err = cause;
        return -1;
    }
    if (read_summaries(store, &summaries, err) < 0) {
        if (!database_error_is_damage(err))
            return -1;
        log_error("the journal in %s is damaged: %s", store->settings->path, err->message);
        store->disk.remedy = REMEDY_SALVAGE;
        if (disk_recover(&store->disk, err) < 0 || read_summaries(store, &summaries, err) < 0)
            return -1;
        writable = true;
    }
    restore(store, buffer_bytes(&summaries));
    if (!writable)
        commits_fail(store, &cause);
    return 0;
}

struct store *store_open(uv_loop_t *loop, const struct store_settings *settings, struct error *err)
{
    struct store *store = NEW(struct store);

    store->loop = loop;
    store->settings = settings;
    commits_start(store);
    reads_start(store);
    store->sweeper = sweeper_new(store);
    store->queues = queues_new(store);
    if (disk_open(&store->disk, settings->path, settings->max_size, err) < 0 ||
        load(store, err) < 0) {
        error_wrap(err, "cannot open the journal in %s", settings->path);
        store_free(store);
        return NULL;
    }
    store_report_damage(store);
    commits_start_writer(store);
    return store;
}

void store_free(struct store *store)
{
    schedules_free(store->schedules);
    tables_free(store->tables);
    queues_free(store->queues);
    sweeper_free(store->sweeper);
    timer_free(store->reads.advance);
    commits_free(store);
    disk_free(&store->disk);
    buffer_free(&store->summaries);
    buffer_free(&store->key);
    buffer_free(&store->value);
    free(store);
}

static uint64_t limit_of(const struct store *store)
{
    return store->settings->max_size - store->settings->max_size / RESERVE_DIVISOR;
}

uint64_t store_room(const struct store *store)
{
    return limit_of(store) - MIN(store->used, limit_of(store));
}

/* Others may fill the disk at any time, so it is asked anew each millisecond that brings work. */
static uint64_t free_space(struct store *store)
{
    if (store->free_space_ms != uv_now(store->loop)) {
        store->free_space_ms = uv_now(store->loop);
        store->free_space = folder_space(&store->disk.folder).free;
    }
    return store->free_space;
}

/* A record is on disk twice for a while: in the write-ahead log and in a table file. */
static uint64_t space_needed(const struct store *store, size_t size)
{
    return store->disk.headroom + 2 * (store->unwritten + size);
}

int store_admit(struct store *store, size_t size, struct error *err)
{
    if (size > limit_of(store))
        return error_set(err, ERROR_TOO_LARGE,
                         "%s would not fit even in an empty journal of %s; send less at a time, or "
                         "raise journal.max_size",
                         size_format(size).text, size_format(store->settings->max_size).text);
    if (size > store_room(store) || store_room(store) == 0)
        return error_set(err, ERROR_UNAVAILABLE,
                         "the journal is full: it holds %s of %s and has no room for %s more; try "
                         "again once Kafka has taken some, or raise journal.max_size",
                         size_format(store->used).text, size_format(store->settings->max_size).text,
                         size_format(size).text);
    if (free_space(store) < space_needed(store, size)) {
        error_set(err, ERROR_UNAVAILABLE,
                  "the journal's disk is full: %s is free and it needs %s; try again once Kafka "
                  "has taken some of the backlog, or make room on the volume",
                  size_format(store->free_space).text, size_format(space_needed(store, size)).text);
        if (!store->disk_was_full)
            log_error("%s", err->message);
        store->disk_was_full = true;
        return -1;
    }
    store->disk_was_full = false;
    return commits_check(store, err);
}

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
    if (folder_space(&store->disk.folder).free < space_needed(store, 0))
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
                !store->commits.broken && free_size >= space_needed(store, 0));
    metrics_add(out, &records_metric, NULL, (double)counters->records);
    metrics_add(out, &syncs_metric, NULL, (double)counters->syncs);
    metrics_add_histogram(out, &sync_time_metric, NULL, &counters->sync_time);
    metrics_add(out, &failures_metric, NULL, (double)counters->failures);
    metrics_add(out, &damaged_metric, NULL, store_has_reported_damage(store));
    metrics_add(out, &lost_metric, NULL, (double)counters->lost_records);
}
