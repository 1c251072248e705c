/* Requests or values that differ only in a few digits, so that making one costs next to nothing.
 * The file holds patterns, each ended by a zero byte, which take turns. In a pattern these blanks
 * are filled with as many digits as they have letters (payloads.py has their other end):
 *
 *   <serial-no>       counts the messages made, from 0
 *   <unique-no>       counts the patterns filled, from 0
 *   <key-no>          goes round the keys
 *   <microseconds>    the steady clock */
#pragma once

#include "base/bytes.h"

#define STENCIL_SERIAL_DIGITS 11
#define STENCIL_TIME_DIGITS 14

struct stencil;

/* Reads the arguments `stencil`, a path, and `keys`. */
struct stencil *stencil_open(char **arguments);
void stencil_free(struct stencil *stencil);

/* The next pattern, filled in. It is valid until the next call. */
struct bytes stencil_next(struct stencil *stencil, uint64_t now_us);
