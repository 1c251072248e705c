/* The outbox table as SQL. It needs no driver. Any thread; the caller frees the results. */
#pragma once

#include "sidecar/outbox/settings.h"

/* What the trigger notifies. Tables may share it, since a needless look does no harm. */
#define OUTBOX_CHANNEL "outrider_outbox"

/* The statements that create the table. */
char *outbox_schema(enum outbox_dialect dialect, const char *table);

/* TABLE or SCHEMA.TABLE, with each name quoted. */
char *outbox_quote_table(enum outbox_dialect dialect, const char *table);
