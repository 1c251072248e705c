/* What every unit test includes: cmocka, and assertions for this project's types. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/bytes.h"
#include "base/error.h"

/* Null and empty count as different. */
void assert_bytes_equal(struct bytes actual, struct bytes expected);
void assert_error_mentions(const struct error *err, const char *text);
