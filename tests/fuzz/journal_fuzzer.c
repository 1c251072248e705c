/* Input: a value of the journal's database, percent-encoded. It is read as each kind of value. What
 * is accepted must be safe to act on, and must be read the same after it is written again. */
#include "sidecar/publish/flight.h"
#include "store/summaries.h"
#include "tests/fuzz/round_trip.h"

static void read_as_message(struct bytes record, const struct chunk *chunk, uint64_t serial)
{
    struct unpacker in = {record};
    struct place place = {.serial = serial};
    struct message message;

    message_unpack(&in, &message);
    if (in.failed)
        return;
    INVARIANT(message.partition >= PARTITION_ANY && message_copy_size(&message) <= record.size);
    expect_journal_round_trip(&message);
    if (chunk == NULL || !id_parse(message.id, &place.id))
        return;
    struct id_text id = id_format(place.id);

    INVARIANT(bytes_equal_any_case(id_bytes(&id), message.id));
    INVARIANT(chunk_holds(chunk, place) == bytes_equal(id_bytes(&id), message.id));
}

static void read_as_chunk(struct bytes value)
{
    CLEANUP(buffer_free) struct buffer packed = {0};
    struct extent extent;
    struct bytes records;

    if (!chunk_unpack(value, &extent, &records))
        return;
    struct chunk chunk = {extent.start.serial, extent.end.serial - extent.start.serial, records};
    struct extent again = extent_unpack(&(struct unpacker){extent_pack(&packed, extent)});
    struct unpacker in = {records};

    INVARIANT(memcmp(&again, &extent, sizeof(extent)) == 0);
    /* The reader allocates by the count, and moves on to the end. */
    INVARIANT(extent.start.serial < extent.end.serial && chunk.count <= records.size);
    for (uint64_t serial = extent.start.serial; serial < extent.end.serial; serial++)
        read_as_message(keep(unpack_bytes(&in)), &chunk, serial);
}

static void read_as_page(struct bytes value)
{
    struct unpacker in = {value};
    struct bytes topic = unpack_bytes(&in);
    uint64_t first_serial = unpack_number(&in);
    struct id id = {.origin = unpack_sorted(&in), .topic_tag = id_topic_tag(topic)};
    struct place place = {id, first_serial + value.size % 4};
    struct standing standing = ledger_page_read(value, place);

    if (standing.state == STATE_UNKNOWN)
        return;
    struct ledger_page page = {0};

    INVARIANT(standing.state == STATE_PUBLISHED || standing.state == STATE_JOURNALED);
    buffer_append(&page.outcomes, bytes_first(value, value.size - in.rest.size));
    ledger_page_add(&page, &standing);
    struct standing again =
        ledger_page_read(keep(buffer_bytes(&page.outcomes)), (struct place){id, first_serial});

    buffer_free(&page.outcomes);
    INVARIANT(again.state == standing.state && bytes_equal(again.error, standing.error));
    INVARIANT(again.partition == standing.partition && again.offset == standing.offset);
    INVARIANT(again.siding_serial == standing.siding_serial);
    place.id.origin++;
    INVARIANT(ledger_page_read(value, place).state == STATE_UNKNOWN);
}

static void read_as_summaries(struct bytes value)
{
    CLEANUP(buffer_free) struct buffer packed = {0};
    struct table_summary table = table_summary_unpack(value);
    struct table_summary table_again = table_summary_unpack(table_summary_pack(&packed, table));
    struct schedule_summary schedule = schedule_summary_unpack(value);
    struct schedule_summary schedule_again =
        schedule_summary_unpack(schedule_summary_pack(&packed, schedule));

    INVARIANT(memcmp(&table, &table_again, sizeof(table)) == 0);
    INVARIANT(memcmp(&schedule, &schedule_again, sizeof(schedule)) == 0);
}

void fuzz(struct bytes input)
{
    struct bytes value = take_field(&input, '\n');

    read_as_message(value, NULL, 0);
    read_as_chunk(value);
    read_as_page(value);
    read_as_summaries(value);
}
