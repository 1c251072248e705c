/* Input: a settings file and, after a zero byte, an argument of --set. What is accepted must lie
 * within its bounds, and saving the file with a byte order mark and CRLF must change nothing. */
#include "base/memory.h"
#include "base/settings_tree.h"
#include "base/units.h"
#include "sidecar/cli/config.h"
#include "tests/fuzz/fuzz.h"

/* The linker puts these two in the place of the real ones, so that no input reads a file, or has
 * librdkafka load a plugin. */
/* NOLINTBEGIN(readability-identifier-naming) */
int __wrap_settings_read_file(const char *path, struct buffer *out, struct error *err);
int __wrap_kafka_property_check(const char *name, const char *value, struct error *err);

int __wrap_settings_read_file(const char *path, struct buffer *out, struct error *err)
{
    if (path[0] != '/')
        return error_set(err, ERROR_INVALID, "there is no such file");
    buffer_printf(out, "%s\r\n", path + 1);
    return 0;
}

int __wrap_kafka_property_check(const char *name, const char *value, struct error *err)
{
    return value[0] == '\0' ? error_set(err, ERROR_INVALID, "%s is empty", name) : 0;
}
/* NOLINTEND(readability-identifier-naming) */

static uint64_t bound_of(const struct setting *row, const char *text)
{
    uint64_t bound = 0;
    struct error err;

    if (row->type == SETTING_DURATION)
        duration_parse(bytes_of(text), &bound, &err);
    else if (row->type == SETTING_SIZE)
        size_parse(bytes_of(text), &bound, &err);
    else
        bytes_to_number(bytes_of(text), UINT64_MAX, &bound);
    return bound;
}

static void describe_amount(struct buffer *out, const struct setting *row, uint64_t amount)
{
    bool is_unset = row->preset == NULL && amount == 0;

    INVARIANT(is_unset || row->min == NULL || amount >= bound_of(row, row->min));
    INVARIANT(row->max == NULL || amount <= bound_of(row, row->max));
    pack_number(out, amount);
}

static void describe(struct buffer *out, const struct setting_table *table, const char *settings);

static void describe_field(struct buffer *out, const struct setting *row, const void *field)
{
    const struct texts *texts = field;
    const struct properties *properties = field;
    const struct groups *groups = field;

    switch (row->type) {
    case SETTING_TEXT:
    case SETTING_SECRET:
        INVARIANT(!row->required || bytes_of(*(const char *const *)field).size > 0);
        pack_bytes(out, bytes_of(*(const char *const *)field));
        break;
    case SETTING_FLAG:
        pack_number(out, *(const bool *)field);
        break;
    case SETTING_CHOICE:
        pack_bytes(out, bytes_of(row->choices[*(const int *)field]));
        break;
    case SETTING_FACTOR:
        buffer_append(out, bytes_at(field, sizeof(double)));
        break;
    case SETTING_COUNT:
    case SETTING_DURATION:
    case SETTING_SIZE:
        describe_amount(out, row, *(const uint64_t *)field);
        break;
    case SETTING_TEXTS:
        INVARIANT(!row->required || texts->count > 0);
        for (size_t i = 0; i < texts->count; i++)
            pack_bytes(out, bytes_of(texts->items[i]));
        break;
    case SETTING_PROPERTIES:
        for (size_t i = 0; i < properties->count; i++)
            buffer_printf(out, "%s=%s\n", properties->items[i].name, properties->items[i].value);
        break;
    case SETTING_GROUP:
        describe(out, row->table, field);
        break;
    case SETTING_GROUPS:
        for (size_t i = 0; i < groups->count; i++)
            describe(out, row->table, (const char *)groups->items + i * row->table->size);
        break;
    }
}

static void describe(struct buffer *out, const struct setting_table *table, const char *settings)
{
    for (const struct setting *row = table->rows; row->name != NULL; row++)
        describe_field(out, row, settings + row->at);
}

/* All the settings as bytes that can be compared, or null if they were refused. */
static struct bytes load(struct bytes yaml, const char *assignment)
{
    CLEANUP(config_free) struct config owner = {.loader = settings_loader_new()};
    CLEANUP(buffer_free) struct buffer description = {0};
    struct config config;
    struct error err;

    if (settings_add_yaml(owner.loader, "outrider.yaml", yaml, &err) < 0 ||
        (assignment[0] != '\0' && settings_add_assignment(owner.loader, assignment, &err) < 0) ||
        settings_fill(owner.loader, &config_setting_table, &config, &err) < 0) {
        expect_refusal(&err);
        return BYTES_NULL;
    }
    describe(&description, &config_setting_table, (const char *)&config);
    return keep(buffer_bytes(&description));
}

static struct bytes as_saved_on_windows(struct bytes yaml)
{
    CLEANUP(buffer_free) struct buffer saved = {0};

    buffer_append(&saved, BYTES("\xef\xbb\xbf"));
    for (size_t i = 0; i < yaml.size; i++) {
        if (yaml.data[i] == '\n' && (i == 0 || yaml.data[i - 1] != '\r'))
            buffer_append_byte(&saved, '\r');
        buffer_append_byte(&saved, yaml.data[i]);
    }
    return keep(buffer_bytes(&saved));
}

void fuzz(struct bytes input)
{
    struct bytes yaml = keep(bytes_split(&input, '\0'));
    CLEANUP(release_memory) char *assignment = bytes_to_text(input.size > 0 ? input : BYTES(""));

    clearenv();
    struct bytes settings = load(yaml, assignment);
    bool starts_in_ascii = yaml.size > 0 && (uint8_t)yaml.data[0] < 0x80;

    if (!bytes_is_null(settings) && starts_in_ascii)
        INVARIANT(bytes_equal(load(as_saved_on_windows(yaml), assignment), settings));
}
