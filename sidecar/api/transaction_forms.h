/* Transactions as the API shows them. Any thread. */
#pragma once

#include "sidecar/transaction/record.h"

void transaction_form_write(struct buffer *out, struct bytes id,
                            const struct transaction *transaction, struct instant now);
void transaction_form_write_summary(struct buffer *out, const struct transaction_summary *summary);
