#include "base/settings_hint.h"

#include <ctype.h>
#include <stdio.h>

#include "base/bytes.h"

enum {
    COMPARED_MAX = 64
};

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Letters to add, drop, replace or swap with their neighbour. */
static size_t edit_distance(struct bytes a, struct bytes b)
{
    size_t cost[COMPARED_MAX + 1][COMPARED_MAX + 1] = {0};

    for (size_t i = 0; i <= COMPARED_MAX; i++)
        cost[i][0] = cost[0][i] = i;
    for (size_t i = 1; i <= a.size; i++) {
        for (size_t j = 1; j <= b.size; j++) {
            size_t best = cost[i - 1][j - 1] + !same_letter(a.data[i - 1], b.data[j - 1]);

            best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a.data[i - 1], b.data[j - 2]) &&
                same_letter(a.data[i - 2], b.data[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a.size][b.size];
}

void hint_offer(struct hint *hint, const char *name)
{
    struct bytes typed = bytes_first(bytes_of(hint->typed), COMPARED_MAX);
    struct bytes offered = bytes_first(bytes_of(name), COMPARED_MAX);
    size_t distance = edit_distance(typed, offered);

    /* The right word at the wrong depth, as "attempts" for "retry.attempts", is one slip. */
    for (bytes_split(&offered, '.'); !bytes_is_null(offered); bytes_split(&offered, '.'))
        distance = MIN(distance, edit_distance(typed, offered) + 1);
    if (hint->nearest[0] == '\0' || distance < hint->distance) {
        (void)snprintf(hint->nearest, sizeof(hint->nearest), "%s", name);
        hint->distance = distance;
    }
}
