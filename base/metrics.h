/* Prometheus metrics. A module keeps plain counters, and reports them when asked. Loop thread only.
 */
#pragma once

#include "base/buffer.h"

enum metric_type {
    METRIC_COUNTER,
    METRIC_GAUGE,
    METRIC_HISTOGRAM,
};

/* Defined once, as a static constant, in the module that reports it. */
struct metric {
    const char *name;
    enum metric_type type;
    const char *help;
    const char *label; /* Or NULL. Its values must be few, so never a topic or a key. */
};

enum {
    HISTOGRAM_BUCKETS = 17
};

/* Durations, from 100 µs to 30 s. A zeroed histogram is empty. */
struct histogram {
    uint64_t counts[HISTOGRAM_BUCKETS + 1];
    uint64_t sum_us;
};

void histogram_observe(struct histogram *histogram, uint64_t duration_us);

/* One scrape in the making; zeroed at first. Samples may come in any order. */
struct metrics {
    struct metric_family *families;
};

/* `label_value` is NULL for a metric without a label. */
void metrics_add(struct metrics *metrics, const struct metric *metric, const char *label_value,
                 double value);
void metrics_add_histogram(struct metrics *metrics, const struct metric *metric,
                           const char *label_value, const struct histogram *histogram);

/* Appends the scrape in Prometheus's text format, and frees it. */
void metrics_finish(struct metrics *metrics, struct buffer *out);
