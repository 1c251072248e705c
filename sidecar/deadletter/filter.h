/* Which dead letters a person means. No I/O; any thread. */
#pragma once

#include "sidecar/deadletter/group.h"

/* A letter must pass every condition that is set. A zeroed filter passes all. It owns its bytes. */
struct letter_filter {
    char *subscription;
    char *topic;
    char *error; /* Any part of it, in any letter case. */
    bool has_group;
    struct letter_group_id group;
    bool has_source;
    enum failure_source source;
    bool has_key;
    uint64_t key_hash;
    bool has_since;
    int64_t since_ms; /* Included. */
    bool has_until;
    int64_t until_ms; /* Not included. */
};

/* Sets the condition `name` from what a person wrote. A time may be a duration before `now_ms`. */
int letter_filter_set(struct letter_filter *filter, const char *name, struct bytes value,
                      int64_t now_ms, struct error *err);
void letter_filter_free(struct letter_filter *filter);
bool letter_filter_is_empty(const struct letter_filter *filter);

bool letter_filter_passes_group(const struct letter_filter *filter, struct bytes packed_group);

/* The conditions that are left once a letter's group has passed. */
static inline bool letter_filter_passes_letter(const struct letter_filter *filter,
                                               uint64_t key_hash, int64_t dead_at_ms)
{
    return (!filter->has_key || key_hash == filter->key_hash) &&
           (!filter->has_since || dead_at_ms >= filter->since_ms) &&
           (!filter->has_until || dead_at_ms < filter->until_ms);
}
