/* Reads what clients send. An error names the field at fault. Any thread. */
#pragma once

#include "sidecar/transaction/allow.h"
#include "sidecar/transaction/definition.h"

struct definition_rules {
    const struct message_limits *limits;
    const struct allow_list *allow;
};

/* Both keep nothing of `body`. Free `*out` after a failure too. */
int definition_read(struct bytes body, const struct definition_rules *rules, struct definition *out,
                    struct error *err);
/* Gives a TCC with that one branch. */
int definition_read_branch(struct bytes body, const struct definition_rules *rules,
                           struct definition *out, struct error *err);

int transaction_id_check(struct bytes id, struct error *err);
