/* Gathers the answer to a call from the pieces that libcurl hands over. Nothing outside http/
 * includes this. */
#pragma once

#include "http/client.h"

/* Zeroed at first. It keeps its memory from one call to the next. */
struct answer_reader {
    size_t body_size_max;
    int status;
    bool has_head; /* The final status and all its headers have arrived. */
    bool body_is_cut;
    struct buffer head;
    struct buffer body;
    struct http_header *headers;
    size_t header_capacity;
};

void answer_reader_reset(struct answer_reader *reader, size_t body_size_max);
void answer_reader_free(struct answer_reader *reader);

/* libcurl's header and write callbacks, with the reader as their context. */
size_t answer_reader_take_line(char *data, size_t one, size_t size, void *context);
size_t answer_reader_take_body(char *data, size_t one, size_t size, void *context);

/* Needs `has_head`. The answer points into the reader. */
struct http_answer answer_reader_finish(struct answer_reader *reader);
