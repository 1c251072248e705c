/* What the benchmark's programs share. Each takes NAME=VALUE arguments, prints one JSON object a
 * line, and exits with a message at the first thing that goes wrong. */
#pragma once

#include <jansson.h>

#include "base/bytes.h"

_Noreturn void tool_fail(const char *format, ...) PRINTF_LIKE(1, 2);

/* Returns the result of a system call, unless it is negative. */
int tool_check(int result, const char *what);

/* A missing argument is fatal. */
const char *tool_text(char **arguments, const char *name);
uint64_t tool_number(char **arguments, const char *name);

/* Prints `report` with this process's `peak_mib`, and releases it. */
void tool_report(json_t *report);

/* A moment of base/clock.h's steady clock, or a length of time, as JSON seconds. */
json_t *tool_seconds(uint64_t time_us);

uint64_t tool_cpu_us(void);

/* The figures of a baseline that has moved `count` messages since these two readings. */
json_t *tool_work_done(uint64_t count, uint64_t started_us, uint64_t started_cpu_us);
