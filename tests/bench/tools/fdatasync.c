/* Baseline: appends `size` bytes to the file at `path` and syncs it, over and over for
 * `duration_ms`. */
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "tests/bench/tools/latencies.h"
#include "tests/bench/tools/tool.h"

int main(int count, char **arguments)
{
    size_t size = tool_number(arguments, "size");
    CLEANUP(release_memory) char *record = memset(memory_allocate(size), 'x', size);
    int file = tool_check(open(tool_text(arguments, "path"), O_WRONLY | O_CREAT | O_EXCL, 0600),
                          "create the file");
    struct latencies latencies = {0};
    uint64_t started_us = clock_steady_us();
    uint64_t started_cpu_us = tool_cpu_us();
    uint64_t deadline_us = started_us + tool_number(arguments, "duration_ms") * 1000;

    (void)count;
    for (uint64_t now_us = started_us; now_us < deadline_us; now_us = clock_steady_us()) {
        tool_check((int)write(file, record, size), "write");
        tool_check(fdatasync(file), "sync");
        latencies_add(&latencies, clock_steady_us() - now_us);
    }
    tool_report(
        latencies_move_to(&latencies, tool_work_done(latencies.count, started_us, started_cpu_us)));
    close(file);
    return 0;
}
