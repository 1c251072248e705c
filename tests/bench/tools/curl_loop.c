/* Baseline: a bare libcurl loop, which POSTs `count` of a stencil's values to a loopback `port`,
 * `concurrency` at a time. It has no Kafka to read and nothing to remember. */
#include <curl/curl.h>

#include "base/clock.h"
#include "base/memory.h"
#include "tests/bench/tools/stencil.h"
#include "tests/bench/tools/tool.h"

struct loop {
    CURLM *calls;
    struct stencil *stencil;
    uint64_t unsent;
    uint64_t unanswered;
};

static void send_next(struct loop *loop, CURL *call)
{
    if (loop->unsent == 0) {
        curl_easy_cleanup(call);
        return;
    }

    struct bytes value = stencil_next(loop->stencil, clock_steady_us());
    curl_easy_setopt(call, CURLOPT_POSTFIELDSIZE, (long)value.size);
    curl_easy_setopt(call, CURLOPT_COPYPOSTFIELDS, value.data);
    curl_multi_add_handle(loop->calls, call);
    loop->unsent--;
}

static void take_answers(struct loop *loop)
{
    int left = 0;

    for (CURLMsg *done = NULL; (done = curl_multi_info_read(loop->calls, &left)) != NULL;) {
        CURL *call = done->easy_handle;

        if (done->data.result != CURLE_OK)
            tool_fail("POST: %s", curl_easy_strerror(done->data.result));
        curl_multi_remove_handle(loop->calls, call);
        loop->unanswered--;
        send_next(loop, call);
    }
}

static CURL *call_new(const char *url, struct curl_slist *headers)
{
    CURL *call = curl_easy_init();

    curl_easy_setopt(call, CURLOPT_URL, url);
    curl_easy_setopt(call, CURLOPT_PROXY, "");
    curl_easy_setopt(call, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(call, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(call, CURLOPT_HTTPHEADER, headers);
    return call;
}

int main(int count, char **arguments)
{
    CLEANUP(release_memory)
    char *url = text_format("http://127.0.0.1:%s/", tool_text(arguments, "port"));
    uint64_t wanted = tool_number(arguments, "count");
    uint64_t concurrency = tool_number(arguments, "concurrency");
    struct loop loop = {curl_multi_init(), stencil_open(arguments), wanted, wanted};
    struct curl_slist *headers =
        curl_slist_append(curl_slist_append(NULL, "Content-Type: application/json"), "Expect:");
    uint64_t started_us = clock_steady_us();
    uint64_t started_cpu_us = tool_cpu_us();

    (void)count;
    curl_multi_setopt(loop.calls, CURLMOPT_MAXCONNECTS, (long)concurrency);
    for (uint64_t i = 0; i < concurrency; i++)
        send_next(&loop, call_new(url, headers));
    while (loop.unanswered > 0) {
        int running = 0;

        curl_multi_poll(loop.calls, NULL, 0, 1000, NULL);
        curl_multi_perform(loop.calls, &running);
        take_answers(&loop);
    }
    tool_report(tool_work_done(wanted, started_us, started_cpu_us));

    curl_multi_cleanup(loop.calls);
    curl_slist_free_all(headers);
    stencil_free(loop.stencil);
    return 0;
}
