/* The store's settings, and opening it. */
#include "base/log.h"
#include "base/memory.h"
#include "store/internal.h"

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

bool store_exists(const char *path)
{
    return folder_is_journal(path);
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
