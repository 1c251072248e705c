#include "sidecar/message/id.h"

#include <ctype.h>
#include <xxhash.h>

static const char DIGITS[16] = {'0', '1', '2', '3', '4', '5', '6', '7',
                                '8', '9', 'a', 'b', 'c', 'd', 'e', 'f'};

uint32_t id_topic_tag(struct bytes topic)
{
    return (uint32_t)XXH3_64bits(topic.data, topic.size);
}

struct id id_derive(struct bytes source, struct bytes topic)
{
    uint64_t seed = XXH3_64bits(topic.data, topic.size);
    XXH128_hash_t hash = XXH3_128bits_withSeed(source.data, source.size, seed);

    return (struct id){hash.high64, hash.low64, id_topic_tag(topic)};
}

static void write_digits(char *text, size_t count, uint64_t number)
{
    for (; count > 0; number >>= 4)
        text[--count] = DIGITS[number & 15];
}

struct id_text id_format(struct id id)
{
    struct id_text out = {0};

    write_digits(out.text, 16, id.origin);
    write_digits(out.text + 16, 16, id.serial);
    write_digits(out.text + 32, 8, id.topic_tag);
    return out;
}

static uint64_t read_digits(const char *text, size_t count, bool *valid)
{
    uint64_t number = 0;

    for (size_t i = 0; i < count; i++) {
        int digit = (unsigned char)text[i];

        *valid = *valid && isxdigit(digit);
        number = number << 4 | (uint64_t)((digit & 15) + (digit > '9' ? 9 : 0));
    }
    return number;
}

bool id_parse(struct bytes text, struct id *out)
{
    bool valid = true;

    if (text.size != ID_SIZE)
        return false;
    out->origin = read_digits(text.data, 16, &valid);
    out->serial = read_digits(text.data + 16, 16, &valid);
    out->topic_tag = (uint32_t)read_digits(text.data + 32, 8, &valid);
    return valid;
}

bool id_was_issued_for(struct bytes text, struct bytes topic)
{
    struct id id;

    return id_parse(text, &id) && id.topic_tag == id_topic_tag(topic);
}
