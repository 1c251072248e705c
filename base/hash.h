/* xxHash, and uthash tables that use it. Include this in place of <uthash.h>. */
#pragma once

#include <xxhash.h>

#include "base/memory.h"

#define HASH_FUNCTION(key, size, hash) ((hash) = (unsigned)XXH3_64bits(key, size))
#define uthash_malloc(size) memory_allocate(size)
#include <uthash.h>
