/* Sees to it that the dead-letter topic exists and keeps its records, before anything is written
 * to it: a write could make a broker create it, with a retention that lets letters expire.
 * Loop thread only; no callback runs from within a call. */
#pragma once

#include "sidecar/kafka/admin.h"

struct letter_topic;

/* `name` must last. `on_fit` is called after each check that finds the topic fit. */
struct letter_topic *letter_topic_new(uv_loop_t *loop, const struct kafka_settings *kafka,
                                      const char *name, done_fn *on_fit, void *context);

/* Looks at the topic, creates it if it is missing, and keeps at it until it is fit. */
void letter_topic_check(struct letter_topic *topic);

/* Whether it was found fit a moment ago. If not, this has it checked, and often. */
bool letter_topic_admit(struct letter_topic *topic);

/* Why the last check did not find it fit, or NULL. */
const char *letter_topic_trouble(const struct letter_topic *topic);

/* Whether the last check found that retention will delete its letters. */
bool letter_topic_expires(const struct letter_topic *topic);

/* Its max.message.bytes, or SIZE_MAX if Kafka does not tell. */
size_t letter_topic_size_max(const struct letter_topic *topic);
