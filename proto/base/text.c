#include "proto/base/text.h"

#include "proto/base/memory.h"

#include <ctype.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/param.h>
#include <wctype.h>

static const char BASE64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

size_t text_decode(const char *data, size_t size, uint32_t *character) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)data;
    *character = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > size)
        return 0;
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    *character = value;
    return value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000) ? 0 : length;
}

bool text_is_plain(const char *data, size_t size) {
    for (size_t at = 0; at < size;) {
        while (at + 1 < size && (signed char)data[at] > 0)
            at++;
        uint32_t character;
        size_t length = text_decode(data + at, size - at, &character);
        if (!length || !character)
            return false;
        at += length;
    }
    return true;
}

json_t *text_to_json(const char *data, size_t size) {
    if (text_is_plain(data, size))
        return json_stringn_nocheck(size ? data : "", size);
    buffer encoded = {0};
    char *out = buffer_reserve(&encoded, size / 3 * 4 + 4);
    for (size_t at = 0; at < size; at += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < size ? (unsigned char)data[at + i] : 0U);
        for (size_t i = 0; i < 4; i++)
            *out++ = (char)(at + i <= size ? BASE64[group >> (18 - 6 * i) & 63] : '=');
    }
    json_t *value = json_pack("{so}", "base64", json_stringn_nocheck(encoded.data, (size_t)(out - encoded.data)));
    buffer_free(&encoded);
    return value;
}

static bool decode_base64(const char *text, size_t size, buffer *out) {
    unsigned char values[256];
    memset(values, 0xff, sizeof values);
    for (unsigned char i = 0; i < 64; i++)
        values[(unsigned char)BASE64[i]] = i;
    for (int padding = 0; padding < 2 && size && text[size - 1] == '='; padding++)
        size--;
    char *start = buffer_reserve(out, size);
    size_t written = 0;
    uint32_t group = 0;
    unsigned bits = 0;
    for (size_t at = 0; at < size; at++) {
        unsigned char value = values[(unsigned char)text[at]];
        if (value > 63)
            return false;
        group = (group & 0xffff) << 6 | value;
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            start[written++] = (char)(group >> bits & 0xff);
        }
    }
    buffer_advance(out, written);
    return size % 4 != 1;
}

bool text_from_json(const json_t *value, buffer *out) {
    if (json_is_string(value)) {
        buffer_add(out, json_string_value(value), json_string_length(value));
        return true;
    }
    const json_t *encoded = json_object_get(value, "base64");
    return json_is_string(encoded) && json_object_size(value) == 1 &&
           decode_base64(json_string_value(encoded), json_string_length(encoded), out);
}

static bool steers_a_terminal(uint32_t character) {
    return character < 0x20 || (character >= 0x7f && character < 0xa0) ||
           (character >= 0x2028 && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
}

void text_escape(buffer *out, const char *data, size_t size) {
    buffer_reserve(out, size);
    for (size_t at = 0; at < size;) {
        uint32_t character;
        size_t length = text_decode(data + at, size - at, &character);
        if (length && !steers_a_terminal(character))
            buffer_add(out, data + at, length);
        else if (length > 1)
            buffer_format(out, "\\u%04x", character);
        else if (data[at] == '\n' || data[at] == '\t' || data[at] == '\r')
            buffer_add_text(out, data[at] == '\n' ? "\\n" : data[at] == '\t' ? "\\t" : "\\r");
        else
            buffer_format(out, "\\x%02x", (unsigned char)data[at]);
        at += length ? length : 1;
    }
}

void text_shell_quote(buffer *out, const char *word) {
    buffer_add_text(out, "'");
    for (const char *quote; (quote = strchr(word, '\'')); word = quote + 1) {
        buffer_add(out, word, (size_t)(quote - word));
        buffer_add_text(out, "'\\''");
    }
    buffer_add_text(out, word);
    buffer_add_text(out, "'");
}

size_t text_bom_length(const char *data, size_t size) {
    return size >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

uint64_t text_hash(const char *data, size_t size) {
    uint64_t sum = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size; i++)
        sum = (sum ^ (unsigned char)data[i]) * UINT64_C(0x100000001b3);
    return sum;
}

static bool is_same_letter(char one, char other) {
    return tolower((unsigned char)one) == tolower((unsigned char)other);
}

/* Each letter that is added, dropped, replaced or swapped with the next counts as one. */
static size_t edit_distance(const char *word, const char *name) {
    enum { LONGEST = 48 };
    size_t length = strnlen(word, LONGEST);
    size_t rows[3][LONGEST + 1] = {0};
    size_t at = 0;
    for (size_t i = 0; i <= length; i++)
        rows[0][i] = i;
    for (; name[at]; at++) {
        size_t *row = rows[(at + 1) % 3];
        const size_t *above = rows[at % 3];
        row[0] = at + 1;
        for (size_t i = 1; i <= length; i++) {
            row[i] = MIN(above[i - 1] + !is_same_letter(name[at], word[i - 1]), MIN(above[i], row[i - 1]) + 1);
            if (at && i > 1 && is_same_letter(name[at], word[i - 2]) && is_same_letter(name[at - 1], word[i - 1]))
                row[i] = MIN(row[i], rows[(at + 2) % 3][i - 2] + 1);
        }
    }
    return rows[at % 3][length];
}

void text_suggest(text_suggestion *self, const char *name) {
    size_t distance = edit_distance(self->word, name);
    /* A word that is part of a name is more likely an abbreviation than a slip of the finger. */
    if (strlen(self->word) >= 3 && strcasestr(name, self->word))
        distance = MIN(distance, 2);
    if (!self->nearest || distance < self->distance)
        *self = (text_suggestion){.word = self->word, .nearest = name, .distance = distance};
}

void text_end_on_whole_character(buffer *data) {
    for (size_t back = 1; back <= 3 && back <= data->size; back++) {
        uint32_t character;
        const char *lead = data->data + data->size - back;
        if ((*lead & 0xc0) == 0xc0 && !text_decode(lead, back, &character)) {
            buffer_truncate(data, data->size - back);
            return;
        }
    }
}

static int append(const char *data, size_t size, void *out) {
    buffer_add(out, data, size);
    return 0;
}

void text_add_json(buffer *out, const json_t *value) {
    json_dump_callback(value, append, out, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
}

json_t *text_to_json_escaped(const char *text) {
    if (text_is_plain(text, strlen(text)))
        return json_string_nocheck(text);
    buffer escaped = {0};
    text_escape(&escaped, text, strlen(text));
    json_t *string = json_string_nocheck(escaped.data);
    buffer_free(&escaped);
    return string;
}

text_hint text_suggestion_hint(const text_suggestion *self, const char *before, const char *after) {
    size_t length = strlen(self->word);
    text_hint hint = {""};
    bool is_part = self->nearest && length >= 3 && strcasestr(self->nearest, self->word);
    if (self->nearest && (is_part || self->distance <= (length + 2) / 3))
        snprintf(hint.text, sizeof hint.text, "; the nearest is %s%s%s", before, self->nearest, after);
    return hint;
}

static locale_t unicode;
static pthread_once_t unicode_once = PTHREAD_ONCE_INIT;

static void load_unicode(void) {
    unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

void text_fold_case(buffer *out, const char *data, size_t size) {
    char *end = buffer_reserve(out, 2 * size);
    size_t written = 0;
    for (size_t at = 0, length; at < size; at += MAX(length, 1)) {
        uint32_t character = (unsigned char)data[at];
        length = character < 0x80 ? 1 : text_decode(data + at, size - at, &character);
        if (length < 2) {
            end[written++] = data[at] ? (char)tolower((unsigned char)data[at]) : ' ';
            continue;
        }
        pthread_once(&unicode_once, load_unicode);
        character = unicode ? towlower_l(towupper_l(character, unicode), unicode) : character;
        /* Three bytes, of which only the first can be taken for a start. */
        end[written++] = (char)(0xc0 | (character >> 12 & 63));
        end[written++] = (char)(0x80 | (character >> 6 & 63));
        end[written++] = (char)(0x80 | (character & 63));
    }
    buffer_advance(out, written);
}

static void add_character(buffer *out, uint32_t character) {
    int following = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    buffer_format(out, "%c", (char)((following ? 0xff80U >> following : 0) | character >> 6 * following));
    while (following--)
        buffer_format(out, "%c", (char)(0x80 | (character >> 6 * following & 63)));
}

void text_add_pattern(buffer *out, const char *text) {
    pthread_once(&unicode_once, load_unicode);
    for (size_t at = 0, size = strlen(text), length; at < size; at += MAX(length, 1)) {
        uint32_t character;
        length = text_decode(text + at, size - at, &character);
        if (!length) {
            buffer_format(out, "\\\\%03o", (unsigned char)text[at]);
        } else if (length == 1) {
            buffer_format(out,
                          isalpha(text[at])   ? "[%c%c]"
                          : isdigit(text[at]) ? "%c"
                                              : "\\%c",
                          tolower(text[at]), toupper(text[at]));
        } else {
            uint32_t upper = unicode ? towupper_l(character, unicode) : character;
            uint32_t forms[] = {character, upper, unicode ? towlower_l(upper, unicode) : upper};
            for (size_t i = 0; i < COUNT_OF(forms); i++) {
                buffer_add_text(out, i ? "|" : "(?:");
                add_character(out, forms[i]);
            }
            buffer_add_text(out, ")");
        }
    }
}

const char *text_note_no_break_space(const char *text) {
    bool has = strstr(text, "\xc2\xa0") || strstr(text, "\xe2\x80\xaf");
    return has ? "; there is a no-break space in it, which only looks like a space" : "";
}

void text_escape_but_tabs(buffer *out, const char *data, size_t size) {
    for (const char *tab; size && (tab = memchr(data, '\t', size)); data = tab + 1) {
        text_escape(out, data, (size_t)(tab - data));
        buffer_add_text(out, "\t");
        size -= (size_t)(tab + 1 - data);
    }
    text_escape(out, data, size);
}
