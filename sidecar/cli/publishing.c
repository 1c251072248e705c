#include "sidecar/cli/publishing.h"

#include "base/memory.h"

int publishing_open(uv_loop_t *loop, const struct config *config, struct publishing *out,
                    struct error *err)
{
    out->store = store_open(loop, &config->journal, err);
    if (out->store == NULL)
        return -1;
    out->writer = kafka_writer_new(loop, &config->kafka, err);
    if (out->writer == NULL)
        return -1;
    out->index_path = text_format("%s/dead-letter-index", config->journal.path);

    struct dead_letter_parts letter_parts = {
        .loop = loop,
        .kafka = &config->kafka,
        .writer = out->writer,
        .index_path = out->index_path,
    };
    out->dead_letters = dead_letters_new(&config->dead_letters, &letter_parts);

    struct publisher_parts publisher_parts = {
        .loop = loop,
        .app = config->kafka.app,
        .store = out->store,
        .writer = out->writer,
        .park = dead_letters_park(out->dead_letters),
        .ephemeral = config->journal.ephemeral,
    };
    out->publisher = publisher_new(&config->publish, &publisher_parts);

    struct transactions_parts transaction_parts = {loop, &config->journal, out->store,
                                                   out->publisher};

    out->transactions = transactions_new(&config->transactions, &transaction_parts);
    return 0;
}
