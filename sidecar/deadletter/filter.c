#include "sidecar/deadletter/filter.h"

#include <strings.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/memory.h"
#include "base/units.h"

static int given_twice(const char *name, struct error *err)
{
    return error_set(err, ERROR_INVALID, "\"%s\" is given twice", name);
}

/* An empty text is refused: it is mostly an unset variable, and must not widen a discard. */
static int set_text(char **field, const char *name, struct bytes value, struct error *err)
{
    if (*field != NULL)
        return given_twice(name, err);
    if (value.size == 0 || memchr(value.data, '\0', value.size) != NULL)
        return error_set(err, ERROR_INVALID, "\"%s\" needs some text; leave it out to match all",
                         name);
    *field = bytes_to_text(value);
    return 0;
}

static int claim(bool *is_set, const char *name, struct error *err)
{
    if (*is_set)
        return given_twice(name, err);
    *is_set = true;
    return 0;
}

static int set_time(bool *is_set, int64_t *field, const char *name, struct bytes value,
                    int64_t now_ms, struct error *err)
{
    uint64_t ago_ms;

    if (!time_parse(value, field)) {
        if (duration_parse(value, &ago_ms, err) < 0 || ago_ms > INT64_MAX)
            return error_set(err, ERROR_INVALID,
                             "\"%s\" is a time such as 2030-01-02T03:04:05Z, or how long ago, "
                             "such as 90m",
                             name);
        *field = now_ms - (int64_t)ago_ms;
    }
    return claim(is_set, name, err);
}

static int set_source(struct letter_filter *filter, struct bytes value, struct error *err)
{
    if (!letter_source_parse(value, &filter->source))
        return error_set(err, ERROR_INVALID, "\"source\" is \"deliver\" or \"publish\"");
    return claim(&filter->has_source, "source", err);
}

static int set_group(struct letter_filter *filter, struct bytes id, struct error *err)
{
    struct letter_group_id group = {0};

    if (id.size == LETTER_GROUP_ID_SIZE)
        memcpy(group.text, id.data, id.size);
    if (strspn(group.text, "0123456789abcdefABCDEF") != LETTER_GROUP_ID_SIZE)
        return error_set(err, ERROR_INVALID,
                         "\"group\" is the id of a group in the summary: %d hexadecimal digits",
                         LETTER_GROUP_ID_SIZE);
    filter->group = group;
    return claim(&filter->has_group, "group", err);
}

static int set_key(struct letter_filter *filter, struct bytes key, struct error *err)
{
    filter->key_hash = letter_key_hash(key);
    return claim(&filter->has_key, "key", err);
}

static int set_key_base64(struct letter_filter *filter, struct bytes text, struct error *err)
{
    CLEANUP(buffer_free) struct buffer key = {0};

    if (!base64_decode(&key, text))
        return error_set(err, ERROR_INVALID, "\"key_base64\" is not base64");
    return set_key(filter, buffer_bytes(&key), err);
}

int letter_filter_set(struct letter_filter *filter, const char *name, struct bytes value,
                      int64_t now_ms, struct error *err)
{
    if (strcmp(name, "subscription") == 0)
        return set_text(&filter->subscription, name, value, err);
    if (strcmp(name, "topic") == 0)
        return set_text(&filter->topic, name, value, err);
    if (strcmp(name, "error") == 0)
        return set_text(&filter->error, name, value, err);
    if (strcmp(name, "group") == 0)
        return set_group(filter, value, err);
    if (strcmp(name, "source") == 0)
        return set_source(filter, value, err);
    if (strcmp(name, "key") == 0)
        return set_key(filter, value, err);
    if (strcmp(name, "key_base64") == 0)
        return set_key_base64(filter, value, err);
    if (strcmp(name, "since") == 0)
        return set_time(&filter->has_since, &filter->since_ms, name, value, now_ms, err);
    if (strcmp(name, "until") == 0)
        return set_time(&filter->has_until, &filter->until_ms, name, value, now_ms, err);
    return error_set(err, ERROR_INVALID,
                     "\"%.64s\" is not a filter; those are subscription, topic, key, key_base64, "
                     "error, group, source, since and until",
                     name);
}

void letter_filter_free(struct letter_filter *filter)
{
    free(filter->subscription);
    free(filter->topic);
    free(filter->error);
    *filter = (struct letter_filter){0};
}

bool letter_filter_is_empty(const struct letter_filter *filter)
{
    return filter->subscription == NULL && filter->topic == NULL && filter->error == NULL &&
           !filter->has_group && !filter->has_source && !filter->has_key && !filter->has_since &&
           !filter->has_until;
}

static bool is_unset_or_equal(const char *wanted, struct bytes actual)
{
    return wanted == NULL || bytes_equal(bytes_of(wanted), actual);
}

static bool error_mentions(struct bytes error, const char *part)
{
    char text[LETTER_ERROR_MAX + 1];
    size_t size = MIN(error.size, LETTER_ERROR_MAX);

    if (size > 0)
        memcpy(text, error.data, size);
    text[size] = '\0';
    return strcasestr(text, part) != NULL;
}

bool letter_filter_passes_group(const struct letter_filter *filter, struct bytes packed_group)
{
    struct letter_group group = letter_group_unpack(packed_group);

    return (!filter->has_source || group.source == filter->source) &&
           is_unset_or_equal(filter->subscription, group.subscription) &&
           is_unset_or_equal(filter->topic, group.topic) &&
           (filter->error == NULL || error_mentions(group.error, filter->error)) &&
           (!filter->has_group ||
            strcasecmp(letter_group_id_of(packed_group).text, filter->group.text) == 0);
}
