/* Input: any Kafka record, as take_message reads it. Its push must be valid HTTP and its pull valid
 * JSON, and all of the record must be recoverable from either. */
#include "tests/fuzz/round_trip.h"

void fuzz(struct bytes input)
{
    struct message message = take_message(&input);

    message.id = take_field(&input, '\n');
    expect_push_round_trip(&message);
    expect_json_round_trip(&message);
}
