/* `outrider publish` without a value: a message for each line of standard input. */
#pragma once

#include "sidecar/cli/client.h"
#include "sidecar/message/message.h"

/* Each message is `model` with a line as its value. `confirm` is that parameter of the API, or
 * NULL. An error says from which line on nothing is known to be stored. */
int publish_lines(const struct client *client, const struct message *model, const char *confirm,
                  struct error *err);
