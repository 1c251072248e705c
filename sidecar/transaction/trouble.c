#include "sidecar/transaction/trouble.h"

enum trouble {
    TROUBLE_NONE,
    TROUBLE_ABANDONED,
    TROUBLE_FAILED,
    TROUBLE_RETRYING,
    TROUBLE_STUCK,
};

static enum trouble trouble_of(const struct transaction *transaction, size_t leg)
{
    const struct leg *entry = &transaction->legs[leg];

    if (entry->error == NULL || transaction_call(transaction, leg)->kind != CALL_HTTP)
        return TROUBLE_NONE;
    if (entry->state != LEG_PENDING)
        return entry->state == LEG_FAILED ? TROUBLE_FAILED : TROUBLE_NONE;
    if (!leg_is_first(leg) || transaction->decision == UNDECIDED)
        return entry->stuck ? TROUBLE_STUCK : TROUBLE_RETRYING;
    return transaction->decision == DECISION_ROLLBACK ? TROUBLE_ABANDONED : TROUBLE_NONE;
}

void transaction_describe_trouble(const struct transaction *transaction, struct buffer *out)
{
    enum trouble worst = TROUBLE_NONE;
    size_t leg = 0;

    if (transaction->damaged) {
        buffer_append(out, BYTES("its record in the journal is damaged, or from a later release: "
                                 "settle its participants by hand, and then resolve it"));
        return;
    }
    for (size_t i = 0; i < transaction_legs(transaction); i++)
        if (trouble_of(transaction, i) > worst) {
            worst = trouble_of(transaction, i);
            leg = i;
        }
    if (worst != TROUBLE_NONE)
        buffer_printf(out, "%.*s: %s: %s",
                      BYTES_PRINTF(transaction->definition.steps[leg / 2].name),
                      transaction_op(transaction, leg), transaction->legs[leg].error);
}
