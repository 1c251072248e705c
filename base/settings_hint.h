/* Finds what a person meant by a name that does not exist. Any thread. */
#pragma once

#include "base/common.h"

/* Set `typed`, leave the rest zero, and offer every valid name. */
struct hint {
    const char *typed;
    char nearest[128];
    size_t distance; /* Slips of the hand between the two. Letter case is none. */
};

void hint_offer(struct hint *hint, const char *name);
