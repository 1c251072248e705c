/* Says in one line what holds a transaction up, or made it fail. Any thread. */
#pragma once

#include "sidecar/transaction/machine.h"

/* Appends the error that matters most, with its step and operation, or nothing. */
void transaction_describe_trouble(const struct transaction *transaction, struct buffer *out);
