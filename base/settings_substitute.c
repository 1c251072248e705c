/* ${VAR}, ${VAR:-default} and ${file:PATH} in the values of settings. */
#include <ctype.h>

#include "base/memory.h"
#include "base/settings_tree.h"

static int append_file(struct bytes path_text, struct buffer *out, struct error *err)
{
    CLEANUP(release_memory) char *path = bytes_to_text(bytes_trim(path_text));
    CLEANUP(buffer_free) struct buffer contents = {0};

    if (settings_read_file(path, &contents, err) < 0)
        return -1;
    struct bytes text = buffer_bytes(&contents);
    if (bytes_contain(text, BYTES("\0")))
        return error_set(err, ERROR_INVALID, "%s holds a zero byte: save it as UTF-8 text", path);

    /* Editors add a byte order mark and a last line end, and neither is part of a password. */
    text = bytes_skip_bom(text);
    while (text.size > 0 && strchr("\r\n", text.data[text.size - 1]) != NULL)
        text.size--;
    buffer_append(out, text);
    return 0;
}

/* It repeats nothing of the value, which may be a password that happens to hold "${". */
static int refuse_reference(struct error *err)
{
    return error_set(err, ERROR_INVALID,
                     "\"${\" must start ${VAR}, ${VAR:-default} or ${file:PATH}: write \"$${\" "
                     "for the two characters themselves");
}

static int append_variable(struct bytes reference, struct buffer *out, struct error *err)
{
    size_t size = 0;

    while (size < reference.size &&
           (isalnum((unsigned char)reference.data[size]) || reference.data[size] == '_'))
        size++;
    struct bytes rest = bytes_after(reference, size);
    bool has_default = bytes_start_with(rest, BYTES(":-"));
    if (size == 0 || (rest.size > 0 && !has_default) || bytes_contain(rest, BYTES("${")))
        return refuse_reference(err);

    CLEANUP(release_memory) char *name = bytes_to_text(bytes_first(reference, size));
    struct bytes value = bytes_of(getenv(name));
    if (has_default && value.size == 0)
        value = bytes_after(rest, 2);
    if (bytes_is_null(value))
        return error_set(err, ERROR_INVALID, "the environment variable %s is not set", name);
    buffer_append(out, value);
    return 0;
}

static int append_reference(struct bytes reference, struct buffer *out, struct error *err)
{
    const struct bytes file = BYTES("file:");

    if (bytes_start_with(reference, file))
        return append_file(bytes_after(reference, file.size), out, err);
    return append_variable(reference, out, err);
}

int settings_substitute(const char *text, struct buffer *out, struct error *err)
{
    struct bytes rest = bytes_of(text);

    while (rest.size > 0) {
        if (bytes_start_with(rest, BYTES("$${"))) {
            buffer_append(out, BYTES("${"));
            rest = bytes_after(rest, 3);
        } else if (bytes_start_with(rest, BYTES("${"))) {
            rest = bytes_after(rest, 2);
            struct bytes reference = bytes_split(&rest, '}');
            if (bytes_is_null(rest))
                return refuse_reference(err);
            if (append_reference(reference, out, err) < 0)
                return -1;
        } else {
            buffer_append_byte(out, rest.data[0]);
            rest = bytes_after(rest, 1);
        }
    }
    return 0;
}
