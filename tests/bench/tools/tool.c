#include "tests/bench/tools/tool.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"

void tool_fail(const char *format, ...)
{
    va_list values;

    fprintf(stderr, "%s: ", program_invocation_short_name);
    va_start(values, format);
    vfprintf(stderr, format, values);
    va_end(values);
    fputc('\n', stderr);
    _exit(EXIT_FAILURE);
}

int tool_check(int result, const char *what)
{
    if (result < 0)
        tool_fail("%s: %s", what, strerror(errno));
    return result;
}

const char *tool_text(char **arguments, const char *name)
{
    size_t size = strlen(name);

    for (char **argument = arguments + 1; *argument != NULL; argument++)
        if (strncmp(*argument, name, size) == 0 && (*argument)[size] == '=')
            return *argument + size + 1;
    tool_fail("the argument %s=... is missing", name);
}

uint64_t tool_number(char **arguments, const char *name)
{
    uint64_t number = 0;

    if (!bytes_to_number(bytes_of(tool_text(arguments, name)), UINT64_MAX, &number))
        tool_fail("%s must be a whole number", name);
    return number;
}

/* Not from getrusage, which remembers the process that started this one. */
static double peak_mib(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    char line[256];
    double kib = 0;

    if (status == NULL)
        tool_fail("open /proc/self/status: %s", strerror(errno));
    while (fgets(line, sizeof line, status) != NULL)
        if (bytes_start_with(bytes_of(line), BYTES("VmHWM:")))
            kib = strtod(line + strlen("VmHWM:"), NULL);
    fclose(status);
    return kib / 1024;
}

void tool_report(json_t *report)
{
    json_object_set_new(report, "peak_mib", json_real(peak_mib()));
    json_dumpf(report, stdout, JSON_COMPACT);
    json_decref(report);
    putchar('\n');
    fflush(stdout);
}

json_t *tool_seconds(uint64_t time_us)
{
    return json_real((double)time_us / 1e6);
}

uint64_t tool_cpu_us(void)
{
    struct timespec used;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * 1000000 + (uint64_t)used.tv_nsec / 1000;
}

json_t *tool_work_done(uint64_t count, uint64_t started_us, uint64_t started_cpu_us)
{
    return json_pack("{sI so so}", "count", (json_int_t)count, "seconds",
                     tool_seconds(clock_steady_us() - started_us), "cpu_seconds",
                     tool_seconds(tool_cpu_us() - started_cpu_us));
}
