#include "base/metrics.h"

#include <stdio.h>

#include "base/hash.h"

struct metric_family {
    struct buffer text;
    UT_hash_handle hh;
};

static const uint64_t bucket_bounds_us[HISTOGRAM_BUCKETS] = {
    100,    250,    500,    1000,    2500,    5000,    10000,    25000,    50000,
    100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000, 30000000,
};

void histogram_observe(struct histogram *histogram, uint64_t duration_us)
{
    size_t bucket = 0;

    while (bucket < HISTOGRAM_BUCKETS && duration_us > bucket_bounds_us[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum_us += duration_us;
}

static struct buffer *family_text(struct metrics *metrics, const struct metric *metric)
{
    static const char *const types[] = {"counter", "gauge", "histogram"};
    struct metric_family *family = NULL;

    HASH_FIND_STR(metrics->families, metric->name, family);
    if (family == NULL) {
        family = NEW(struct metric_family);
        buffer_printf(&family->text, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help,
                      metric->name, types[metric->type]);
        HASH_ADD_KEYPTR(hh, metrics->families, metric->name, strlen(metric->name), family);
    }
    return &family->text;
}

/* `separator` goes from "{" to "," once a label is written. */
static void append_label(struct buffer *out, const char **separator, const char *name,
                         const char *value)
{
    if (value == NULL)
        return;
    buffer_printf(out, "%s%s=\"", *separator, name);
    for (; *value != '\0'; value++) {
        if (strchr("\\\"\n", *value) != NULL)
            buffer_append_byte(out, '\\');
        buffer_append_byte(out, (char)(*value == '\n' ? 'n' : *value));
    }
    buffer_append_byte(out, '"');
    *separator = ",";
}

static void add_sample(struct metrics *metrics, const struct metric *metric, const char *suffix,
                       const char *label_value, const char *bound, double value)
{
    struct buffer *out = family_text(metrics, metric);
    const char *separator = "{";

    buffer_printf(out, "%s%s", metric->name, suffix);
    append_label(out, &separator, metric->label, label_value);
    append_label(out, &separator, "le", bound);
    buffer_printf(out, "%s %.15g\n", *separator == ',' ? "}" : "", value);
}

void metrics_add(struct metrics *metrics, const struct metric *metric, const char *label_value,
                 double value)
{
    add_sample(metrics, metric, "", label_value, NULL, value);
}

void metrics_add_histogram(struct metrics *metrics, const struct metric *metric,
                           const char *label_value, const struct histogram *histogram)
{
    double count = 0;

    for (size_t bucket = 0; bucket <= HISTOGRAM_BUCKETS; bucket++) {
        char bound[16] = "+Inf";

        if (bucket < HISTOGRAM_BUCKETS)
            (void)snprintf(bound, sizeof(bound), "%g", (double)bucket_bounds_us[bucket] / 1e6);
        count += (double)histogram->counts[bucket];
        add_sample(metrics, metric, "_bucket", label_value, bound, count);
    }
    add_sample(metrics, metric, "_sum", label_value, NULL, (double)histogram->sum_us / 1e6);
    add_sample(metrics, metric, "_count", label_value, NULL, count);
}

void metrics_finish(struct metrics *metrics, struct buffer *out)
{
    struct metric_family *family = metrics->families;

    HASH_CLEAR(hh, metrics->families);
    while (family != NULL) {
        struct metric_family *next = family->hh.next;

        buffer_append(out, buffer_bytes(&family->text));
        buffer_free(&family->text);
        free(family);
        family = next;
    }
}
