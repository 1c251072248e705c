/* Files that the build puts into the binary: see embed_files in CMakeLists.txt. */
#pragma once

#include "base/bytes.h"

/* Lists of them end with an empty row. */
struct embedded_file {
    const char *name; /* Without its folder. */
    struct bytes content;
};
