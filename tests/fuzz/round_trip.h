/* Each of these writes a message in one form, and expects to read the same message back. */
#pragma once

#include "tests/fuzz/fuzz.h"

void expect_json_round_trip(const struct message *message);
/* As a push, which is read as if the application had published it again. */
void expect_push_round_trip(const struct message *message);
void expect_journal_round_trip(const struct message *message);
