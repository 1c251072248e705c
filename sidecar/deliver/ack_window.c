#include "sidecar/deliver/ack_window.h"

static bool has_marks_ahead(const struct ack_window *window)
{
    return window->ahead.end > window->next_offset;
}

void ack_window_open(struct ack_window *window, int64_t committed, struct bytes metadata,
                     struct moment now)
{
    *window = (struct ack_window){.next_offset = committed, .touched_end = committed};
    list_init(&window->unfinished);
    buffer_append(&window->inherited_metadata, bytes_first(metadata, COMMIT_METADATA_SIZE_MAX));
    window->inherited = mark_reader_open(committed, buffer_bytes(&window->inherited_metadata), now);
    ack_window_advance(window, committed);
}

void ack_window_close(struct ack_window *window)
{
    INVARIANT(list_is_empty(&window->unfinished));
    buffer_free(&window->inherited_metadata);
}

void ack_window_advance(struct ack_window *window, int64_t next_offset)
{
    window->next_offset = MAX(window->next_offset, next_offset);
    while (!has_marks_ahead(window) && mark_reader_next(&window->inherited, &window->ahead))
        continue;
}

struct mark ack_window_reach(struct ack_window *window, int64_t offset)
{
    struct mark mark = {.kind = MARK_PENDING};

    INVARIANT(offset >= window->next_offset);
    ack_window_advance(window, offset);
    if (has_marks_ahead(window))
        mark = window->ahead;
    if (mark.kind != MARK_PENDING)
        ack_window_touch(window, offset);
    ack_window_advance(window, offset + 1);
    return mark;
}

void ack_window_add(struct ack_window *window, struct delivery *delivery)
{
    list_append(&window->unfinished, &delivery->window_link);
}

void ack_window_touch(struct ack_window *window, int64_t offset)
{
    window->touched_end = MAX(window->touched_end, offset + 1);
}

void ack_window_finish(struct ack_window *window, struct delivery *delivery)
{
    list_remove(&delivery->window_link);
    ack_window_touch(window, delivery->offset);
}

struct delivery *ack_window_oldest(const struct ack_window *window)
{
    if (list_is_empty(&window->unfinished))
        return NULL;
    return LIST_FIRST(&window->unfinished, struct delivery, window_link);
}

static int64_t lowest_unfinished(const struct ack_window *window)
{
    if (!list_is_empty(&window->unfinished))
        return ack_window_oldest(window)->offset;
    if (has_marks_ahead(window) && window->ahead.kind == MARK_DONE)
        return window->ahead.end;
    return window->next_offset;
}

static void write_fetched(const struct ack_window *window, struct mark_writer *writer)
{
    /* What nobody has touched is pending without being written, unless marks must follow it. */
    int64_t end = has_marks_ahead(window) ? window->next_offset : window->touched_end;

    LIST_EACH (link, &window->unfinished) {
        const struct delivery *delivery = CONTAINER_OF(link, struct delivery, window_link);

        if (delivery->offset >= end || writer->full)
            break;
        mark_writer_add_run(writer, MARK_DONE, delivery->offset);
        if (delivery->has_failed)
            mark_writer_add_retry(writer, &delivery->retry);
        else
            mark_writer_add_run(writer, MARK_PENDING, delivery->offset + 1);
    }
    mark_writer_add_run(writer, MARK_DONE, end);
}

static void write_inherited(const struct ack_window *window, struct mark_writer *writer)
{
    struct mark_reader reader = window->inherited;
    struct mark mark = window->ahead;

    for (bool more = has_marks_ahead(window); more; more = mark_reader_next(&reader, &mark)) {
        if (mark.kind == MARK_RETRYING)
            mark_writer_add_retry(writer, &mark.retry);
        else
            mark_writer_add_run(writer, mark.kind, mark.end);
    }
}

int64_t ack_window_commit(const struct ack_window *window, struct moment now,
                          struct buffer *metadata)
{
    struct mark_writer writer;

    mark_writer_open(&writer, lowest_unfinished(window), now);
    write_fetched(window, &writer);
    write_inherited(window, &writer);
    mark_writer_finish(&writer, metadata);
    return writer.committed;
}

uint64_t ack_window_unfetched(const struct ack_window *window, int64_t end)
{
    struct mark_reader reader = window->inherited;
    struct mark mark = window->ahead;
    int64_t count = MAX(end - window->next_offset, 0);

    for (bool more = has_marks_ahead(window); more; more = mark_reader_next(&reader, &mark))
        if (mark.kind == MARK_DONE)
            count -= MAX(MIN(mark.end, end) - MAX(mark.start, window->next_offset), 0);
    return (uint64_t)count;
}
