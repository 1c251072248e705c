/* A loaded row's way to Kafka or the dead letters, until it can be deleted. */
#include "sidecar/outbox/lane.h"

void flight_unlist(struct lanes *lanes, struct row *row)
{
    INVARIANT(lanes->by_id != NULL);
    HASH_DEL(lanes->by_id, row);
    lanes->tally.held--;
}

static void release(struct lanes *lanes, struct row *row)
{
    row->lane->progress_ms = lanes_now_ms(lanes);
    room_free(row);
    list_remove(&row->link);
    if (!row->is_superseded)
        flight_unlist(lanes, row);
    row_unload(row);
    free(row);
}

void flight_release_all(struct lanes *lanes, struct list *rows)
{
    LIST_EACH (link, rows)
        release(lanes, CONTAINER_OF(link, struct row, link));
}

void lanes_release(struct lanes *lanes, struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        release(lanes, batch->rows[i]);
    batch->count = 0;
}

static void on_parked(void *context)
{
    struct row *row = context;
    struct lanes *lanes = row->lane->lanes;

    lanes->tally.parking--;
    room_free_unfit(row);
    if (row->is_oversized && ++row->part < row->parts) {
        list_insert_after(&lanes->oversized, &row->link);
    } else {
        lanes->tally.parked_total++;
        list_append(&lanes->finished, &row->link);
    }
    lanes->parts.changed(lanes->parts.context);
}

static void park(struct lanes *lanes, struct row *row, const char *reason)
{
    row->lane->is_proven = true;
    lanes->tally.parking++;
    row_make_way(row);
    park_unpublished(&lanes->parts.park, &row->send.message, bytes_of(reason), on_parked, row);
    row_unload(row);
}

/* A lane's rows finish in order, so whatever is sent again runs on to each key's newest message. */
static void finish_confirmed(struct lane *lane)
{
    LIST_EACH (link, &lane->sent) {
        if (!CONTAINER_OF(link, struct row, link)->is_confirmed)
            return;
        list_remove(link);
        list_append(&lane->lanes->finished, link);
    }
}

static void on_sent(struct kafka_send *send, const struct kafka_result *result)
{
    struct row *row = CONTAINER_OF(send, struct row, send);
    struct lane *lane = row->lane;
    struct lanes *lanes = lane->lanes;

    lane->sending--;
    lanes->tally.sending--;
    lanes->parts.changed(lanes->parts.context);
    row->is_withdrawn = lanes->withdrawing || result->outcome == KAFKA_WITHDRAWN;
    if (row->is_withdrawn)
        return;
    if (result->outcome == KAFKA_CONFIRMED) {
        row->is_confirmed = lane->is_proven = true;
        lanes->tally.relayed_total++;
    } else {
        list_remove(&row->link);
        park(lanes, row, result->reason);
    }
    finish_confirmed(lane);
}

static void send_row(struct lanes *lanes, struct row *row)
{
    room_free_unfit(row);
    row->send.done = on_sent;
    list_append(&row->lane->sent, &row->link);
    row->lane->sending++;
    lanes->tally.sending++;
    kafka_writer_send(lanes->parts.writer, &row->send);
}

void lanes_launch(struct lanes *lanes, struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        struct row *row = batch->rows[i];

        if (row->memory == NULL)
            release(lanes, row);
        else if (row->fault != NULL)
            park(lanes, row, row->fault);
        else
            send_row(lanes, row);
    }
    batch->count = 0;
}

void lanes_take_finished(struct lanes *lanes, struct batch *batch)
{
    while (!list_is_empty(&lanes->finished) && batch->count < BATCH_ROWS_MAX) {
        struct row *row = LIST_FIRST(&lanes->finished, struct row, link);

        list_remove(&row->link);
        batch->rows[batch->count++] = row;
    }
}

void lanes_withdraw(struct lanes *lanes)
{
    lanes->withdrawing = true;
    for (const struct lane *lane = lanes->by_topic; lane != NULL; lane = lane->hh.next) {
        LIST_EACH (link, &lane->sent) {
            struct row *row = CONTAINER_OF(link, struct row, link);

            if (!row->is_confirmed && !row->is_withdrawn)
                kafka_writer_recall(lanes->parts.writer, &row->send);
        }
    }
}
