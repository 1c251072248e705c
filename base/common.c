#include "base/common.h"

#include <stdio.h>
#include <stdlib.h>

void invariant_broken(const char *condition, const char *file, int line)
{
    (void)fprintf(stderr, "outrider: bug at %s:%d: %s does not hold\n", file, line, condition);
    abort();
}
