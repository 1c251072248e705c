#include "sidecar/message/id.h"

#include <endian.h>
#include <xxhash.h>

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

/* Eight at once: each digit gets a byte, and those from 10 up are moved to the letters. */
static void write_digits(char *text, uint32_t number)
{
    const uint64_t each = 0x0101010101010101;
    uint64_t digits = number;

    digits = (digits | digits << 16) & 0x0000ffff0000ffff;
    digits = (digits | digits << 8) & 0x00ff00ff00ff00ff;
    digits = (digits | digits << 4) & 0x0f0f0f0f0f0f0f0f;
    uint64_t letters = (digits + 6 * each) >> 4 & each;

    digits = htobe64(digits + '0' * each + ('a' - '0' - 10) * letters);
    memcpy(text, &digits, sizeof(digits));
}

struct id_text id_format(struct id id)
{
    struct id_text out = {0};
    const uint32_t parts[] = {id.origin >> 32, id.origin, id.serial >> 32, id.serial, id.topic_tag};

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        write_digits(out.text + 8 * i, parts[i]);
    return out;
}

/* Without branches, which random digits would defeat. */
static uint64_t read_digits(const char *text, size_t count, bool *valid)
{
    uint64_t number = 0;
    unsigned others = 0;

    for (size_t i = 0; i < count; i++) {
        unsigned digit = (unsigned char)text[i];

        others |= (digit - '0' >= 10) & ((digit | ('a' - 'A')) - 'a' >= 6);
        number = number << 4 | ((digit & 15) + 9 * (digit >> 6));
    }
    *valid &= others == 0;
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
