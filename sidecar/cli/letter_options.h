/* The filters that the dead-letter commands share. */
#pragma once

#include "sidecar/cli/client.h"

/* Rows of a command's options. Each is named as its parameter in the API. */
// clang-format off
#define LETTER_FILTER_OPTIONS                                                                      \
    {"--subscription", "NAME", "Only those of this subscription"},                                 \
    {"--topic", "TOPIC", "Only those of this topic"},                                              \
    {"--key", "KEY", "Only those with this key"},                                                  \
    {"--error", "TEXT", "Only those whose error contains this text"},                              \
    {"--group", "ID", "Only those of this group, as `summary` shows it"},                          \
    {"--source", "SOURCE", "Only those that failed in deliver, or in publish"},                    \
    {"--since", "TIME", "Only from this RFC 3339 time, or from this long ago, as in 90m"},         \
    {"--until", "TIME", "Only before this time"}
// clang-format on

/* Adds those that were given to the query, and returns whether there were any. `until` replaces
 * that option, unless it is NULL. */
bool letter_filters_add(const struct invocation *invocation, const char *until,
                        struct buffer *target);
