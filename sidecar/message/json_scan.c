#include "sidecar/message/json_scan.h"

#include <ctype.h>
#include <endian.h>

#include "sidecar/message/limits.h"

/* The letters that may follow a backslash, other than "u", and what each stands for. */
static const char ESCAPE_LETTERS[] = "\"\\/bfnrt";
static const char ESCAPED_BYTES[] = "\"\\/\b\f\n\r\t";

/* Inside this file, a step returns what is wrong, or NULL. Only a caller that wants an error pays
 * for making one. */
static const char TOO_DEEP[] = "too deep";

static int byte_at(struct bytes text, size_t at)
{
    return at < text.size ? (uint8_t)text.data[at] : -1;
}

int json_scan_peek(struct json_scanner *scanner)
{
    for (;; scanner->at++) {
        int byte = byte_at(scanner->text, scanner->at);

        if (byte > ' ' || (byte != ' ' && byte != '\n' && byte != '\r' && byte != '\t'))
            return byte;
    }
}

static bool take(struct json_scanner *scanner, int byte)
{
    bool found = byte_at(scanner->text, scanner->at) == byte;

    scanner->at += found;
    return found;
}

static bool take_after_space(struct json_scanner *scanner, int byte)
{
    json_scan_peek(scanner);
    return take(scanner, byte);
}

/* Skips the ASCII that a string holds as it is, 16 bytes at a time. Most of a payload is. */
static size_t skip_plain(struct bytes text, size_t at)
{
    typedef int8_t block __attribute__((vector_size(16))); /* GCC and Clang extension. */

    for (block bytes; text.size - at >= sizeof(bytes); at += sizeof(bytes)) {
        uint64_t halves[2];

        memcpy(&bytes, text.data + at, sizeof(bytes));
        /* What is beyond ASCII is negative. */
        block special = (bytes < ' ') | (bytes == '"') | (bytes == '\\');

        memcpy(halves, &special, sizeof(halves));
        if ((halves[0] | halves[1]) != 0) {
            size_t half = halves[0] == 0;

            return at + 8 * half + (size_t)__builtin_ctzll(le64toh(halves[half])) / 8;
        }
    }
    for (int byte; (byte = byte_at(text, at)) >= ' ' && byte < 0x80 && byte != '"' && byte != '\\';)
        at++;
    return at;
}

/* The size of the character beyond ASCII that starts at `at`, or 0 if it is not UTF-8. */
static size_t wide_character_size(struct bytes text, size_t at)
{
    static const uint32_t LOWEST[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    int lead = byte_at(text, at);
    size_t size = 2 + (size_t)(lead >= 0xe0) + (size_t)(lead >= 0xf0);
    uint32_t code = (uint32_t)lead & (0x7fU >> size);

    if (lead < 0xc0 || lead > 0xf4 || text.size - at < size)
        return 0;
    for (size_t i = 1; i < size; i++) {
        if ((text.data[at + i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text.data[at + i] & 0x3f);
    }
    return code < LOWEST[size] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) ? 0 : size;
}

/* The size of the escape that starts at `at`, or 0 if it is none. */
static size_t escape_size(struct bytes text, size_t at)
{
    int letter = byte_at(text, at + 1);

    if (letter != 'u')
        return letter > 0 && strchr(ESCAPE_LETTERS, letter) != NULL ? 2 : 0;
    for (size_t i = 2; i < 6; i++)
        if (!isxdigit(byte_at(text, at + i)))
            return 0;
    return 6;
}

/* From just after the opening quote. */
static const char *scan_string(struct json_scanner *scanner)
{
    for (;;) {
        scanner->at = skip_plain(scanner->text, scanner->at);
        if (take(scanner, '"'))
            return NULL;
        int byte = byte_at(scanner->text, scanner->at);

        if (byte < ' ')
            return "expected a closing quote; in a string, write a line break as \\n";
        size_t size = byte == '\\' ? escape_size(scanner->text, scanner->at)
                                   : wide_character_size(scanner->text, scanner->at);

        if (size == 0)
            return byte == '\\' ? "a backslash starts no valid escape" : "the text is not UTF-8";
        scanner->at += size;
    }
}

static bool take_digits(struct json_scanner *scanner)
{
    size_t start = scanner->at;

    while (isdigit(byte_at(scanner->text, scanner->at)))
        scanner->at++;
    return scanner->at > start;
}

static const char *scan_number(struct json_scanner *scanner)
{
    take(scanner, '-');
    bool valid = take(scanner, '0') || take_digits(scanner);

    if (valid && take(scanner, '.'))
        valid = take_digits(scanner);
    if (valid && (take(scanner, 'e') || take(scanner, 'E'))) {
        if (!take(scanner, '+'))
            take(scanner, '-');
        valid = take_digits(scanner);
    }
    return valid ? NULL : "expected a digit";
}

static bool take_word(struct json_scanner *scanner, struct bytes word)
{
    bool found = bytes_start_with(bytes_after(scanner->text, scanner->at), word);

    scanner->at += found ? word.size : 0;
    return found;
}

bool json_scan_word(struct json_scanner *scanner, struct bytes word)
{
    return json_scan_peek(scanner) == word.data[0] && take_word(scanner, word);
}

static const char *scan_scalar(struct json_scanner *scanner, int first)
{
    if (take(scanner, '"'))
        return scan_string(scanner);
    if (first == '-' || isdigit(first))
        return scan_number(scanner);
    if (take_word(scanner, BYTES("true")) || take_word(scanner, BYTES("false")) ||
        take_word(scanner, BYTES("null")))
        return NULL;
    return "expected a value";
}

static struct bytes span_from(const struct json_scanner *scanner, size_t start)
{
    return bytes_at(scanner->text.data + start, scanner->at - start);
}

/* Moves from an opening bracket, or from the end of a value, to the next value or past `closer`. */
static const char *step(struct json_scanner *scanner, char closer, bool is_first, bool *closed,
                        struct bytes *name)
{
    *closed = take_after_space(scanner, closer);
    if (*closed)
        return NULL;
    if (!is_first && !take(scanner, ','))
        return closer == '}' ? "expected \",\" or \"}\"" : "expected \",\" or \"]\"";
    if (closer == ']')
        return NULL;
    if (!take_after_space(scanner, '"'))
        return "expected a name in double quotes";
    size_t start = scanner->at - 1;
    const char *fault = scan_string(scanner);

    *name = span_from(scanner, start);
    if (fault != NULL)
        return fault;
    return take_after_space(scanner, ':') ? NULL : "expected \":\"";
}

static const char *scan_value(struct json_scanner *scanner, size_t depth_max)
{
    char closers[JSON_DEPTH_MAX];
    size_t depth = 0;
    const char *fault = NULL;

    do {
        int first = json_scan_peek(scanner);
        bool is_first = first == '{' || first == '[';
        struct bytes name;

        if (is_first && depth == MIN(depth_max, sizeof(closers)))
            return TOO_DEEP;
        if (is_first) {
            closers[depth++] = first == '{' ? '}' : ']';
            scanner->at++;
        } else {
            fault = scan_scalar(scanner, first);
        }
        for (bool closed = true; fault == NULL && closed && depth > 0; is_first = false) {
            fault = step(scanner, closers[depth - 1], is_first, &closed, &name);
            depth -= closed;
        }
    } while (fault == NULL && depth > 0);
    return fault;
}

size_t json_scan_line(const struct json_scanner *scanner)
{
    size_t line = 1;

    for (size_t i = 0; i < scanner->at; i++)
        line += scanner->text.data[i] == '\n';
    return line;
}

static int report(const struct json_scanner *scanner, const char *fault, struct error *err)
{
    size_t line_start = scanner->at;

    while (line_start > 0 && scanner->text.data[line_start - 1] != '\n')
        line_start--;
    return error_set(err, ERROR_INVALID, "invalid JSON at line %zu, column %zu%s: %s",
                     json_scan_line(scanner), scanner->at - line_start + 1,
                     scanner->at == scanner->text.size ? ", where it ends too soon" : "", fault);
}

int json_scan_value(struct json_scanner *scanner, size_t depth_max, struct bytes *span,
                    struct error *err)
{
    json_scan_peek(scanner);
    size_t start = scanner->at;
    const char *fault = scan_value(scanner, depth_max);

    *span = span_from(scanner, start);
    if (fault == TOO_DEEP)
        return error_set(err, ERROR_TOO_LARGE, "the JSON is nested deeper than %zu levels",
                         depth_max);
    return fault != NULL ? report(scanner, fault, err) : 0;
}

static int scan_item(struct json_scanner *scanner, char closer, size_t *count, struct bytes *name,
                     struct error *err)
{
    bool closed = false;

    if (*count == 0 && !take_after_space(scanner, closer == '}' ? '{' : '['))
        return report(scanner, closer == '}' ? "expected an object" : "expected an array", err);
    const char *fault = step(scanner, closer, *count == 0, &closed, name);

    if (fault != NULL)
        return report(scanner, fault, err);
    *count += !closed;
    return !closed;
}

int json_scan_member(struct json_scanner *scanner, size_t *count, struct bytes *name,
                     struct error *err)
{
    return scan_item(scanner, '}', count, name, err);
}

int json_scan_element(struct json_scanner *scanner, size_t *count, struct error *err)
{
    struct bytes no_name;

    return scan_item(scanner, ']', count, &no_name, err);
}

bool json_text_is_valid(struct bytes text, size_t depth_max)
{
    struct json_scanner scanner = {text};

    return text.size > 0 && scan_value(&scanner, depth_max) == NULL && json_scan_peek(&scanner) < 0;
}

/* Takes the four digits of a "\u". */
static uint32_t take_code_unit(struct bytes *rest)
{
    uint32_t unit = 0;

    for (size_t i = 0; i < 4; i++)
        unit = unit << 4 | (uint32_t)((rest->data[i] & 15) + (rest->data[i] > '9' ? 9 : 0));
    *rest = bytes_after(*rest, 4);
    return unit;
}

static void append_character(struct buffer *out, uint32_t code)
{
    static const uint8_t LEADS[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

    buffer_append_byte(out, (char)(LEADS[more] | code >> 6 * more));
    while (more-- > 0)
        buffer_append_byte(out, (char)(0x80 | (code >> 6 * more & 0x3f)));
}

/* From just after the backslash. */
static bool take_escape(struct bytes *rest, struct buffer *out)
{
    char letter = rest->data[0];

    *rest = bytes_after(*rest, 1);
    if (letter != 'u') {
        buffer_append_byte(out, ESCAPED_BYTES[strchr(ESCAPE_LETTERS, letter) - ESCAPE_LETTERS]);
        return true;
    }
    uint32_t code = take_code_unit(rest);

    if (code >= 0xd800 && code <= 0xdfff) {
        if (code >= 0xdc00 || !bytes_start_with(*rest, BYTES("\\u")))
            return false;
        *rest = bytes_after(*rest, 2);
        uint32_t low = take_code_unit(rest);

        if (low < 0xdc00 || low > 0xdfff)
            return false;
        code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
    }
    append_character(out, code);
    return true;
}

bool json_unquote(struct bytes span, struct buffer *scratch, struct bytes *out)
{
    struct bytes rest = bytes_at(span.data + 1, span.size - 2);

    *out = bytes_split(&rest, '\\');
    if (bytes_is_null(rest))
        return true;
    scratch->size = 0;
    buffer_append(scratch, *out);
    while (!bytes_is_null(rest)) {
        if (!take_escape(&rest, scratch))
            return false;
        buffer_append(scratch, bytes_split(&rest, '\\'));
    }
    *out = buffer_bytes(scratch);
    return true;
}

static void append_escape(struct buffer *out, char byte)
{
    const char *found = byte != '\0' ? strchr(ESCAPED_BYTES, byte) : NULL;

    buffer_append_byte(out, '\\');
    if (found != NULL) {
        buffer_append_byte(out, ESCAPE_LETTERS[found - ESCAPED_BYTES]);
    } else {
        buffer_append(out, byte < 16 ? BYTES("u000") : BYTES("u001"));
        buffer_append_byte(out, "0123456789abcdef"[byte & 15]);
    }
}

bool json_quote(struct buffer *out, struct bytes text)
{
    size_t size_before = out->size;
    size_t copied = 0;

    buffer_append_byte(out, '"');
    for (size_t at = 0; (at = skip_plain(text, at)) < text.size;) {
        if (byte_at(text, at) < 0x80) {
            buffer_append(out, bytes_at(text.data + copied, at - copied));
            append_escape(out, text.data[at]);
            copied = ++at;
            continue;
        }
        size_t size = wide_character_size(text, at);

        if (size == 0) {
            out->size = size_before;
            return false;
        }
        at += size;
    }
    if (copied < text.size)
        buffer_append(out, bytes_after(text, copied));
    buffer_append_byte(out, '"');
    return true;
}
