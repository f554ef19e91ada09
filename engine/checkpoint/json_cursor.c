#include "checkpoint/json_cursor.h"

enum { MAX_DIGITS = 18 }; /* that always fit a gint64 */

static char peek(JsonCursor *cursor)
{
    char *c = cursor->at;
    if (cursor->broken)
        return '\0';
    while (g_ascii_isspace(*c))
        c++;
    cursor->at = c;
    return *c;
}

static gboolean take(JsonCursor *cursor, char mark)
{
    gboolean found = peek(cursor) == mark;
    cursor->at += found;
    return found;
}

static gboolean require(JsonCursor *cursor, gboolean holds)
{
    cursor->broken |= !holds;
    return !cursor->broken;
}

gboolean cursor_enter(JsonCursor *cursor, char bracket)
{
    gboolean entered = take(cursor, bracket);
    cursor->first |= entered;
    return entered;
}

gboolean cursor_next(JsonCursor *cursor, char bracket)
{
    gboolean first = cursor->first;
    cursor->first = FALSE;
    return !take(cursor, bracket) && require(cursor, first || take(cursor, ',')) &&
           require(cursor, !strchr(",]}", peek(cursor)));
}

/* From an opening quote to the closing one, or to the end of the text. */
static char *find_string_end(char *c)
{
    for (c++; *c && *c != '"'; c++)
        c += *c == '\\' && c[1];
    return c;
}

/* Returns the closing quote of the string that it steps over, or NULL. */
static char *pass_string(JsonCursor *cursor)
{
    char *end = peek(cursor) == '"' ? find_string_end(cursor->at) : NULL;
    if (!end || !require(cursor, *end != '\0'))
        return NULL;
    cursor->at = end + 1;
    return end;
}

static gunichar take_code_unit(const char **escape)
{
    gunichar unit = 0;
    for (int i = 2; i < 6; i++)
        unit = unit << 4 | g_ascii_xdigit_value((*escape)[i]);
    *escape += 6;
    return unit;
}

/* read_json_text() has seen to it that each \u has four digits, and that surrogates come in pairs. */
static gunichar take_code_point(const char **escape)
{
    gunichar unit = take_code_unit(escape);
    return unit < 0xd800 || unit > 0xdfff ? unit : 0x10000 + ((unit & 0x3ff) << 10 | (take_code_unit(escape) & 0x3ff));
}

static void unescape(char *out)
{
    static const char letters[] = "bfnrt", controls[] = "\b\f\n\r\t";
    for (const char *in = out; *in;) {
        if (in[0] != '\\') {
            *out++ = *in++;
        } else if (in[1] == 'u') {
            out += g_unichar_to_utf8(take_code_point(&in), out);
        } else {
            const char *letter = strchr(letters, in[1]);
            *out++ = *(letter ? &controls[letter - letters] : &in[1]);
            in += 2;
        }
    }
    *out = '\0';
}

char *cursor_string(JsonCursor *cursor)
{
    peek(cursor);
    char *text = cursor->at + 1, *end = pass_string(cursor);
    if (!end)
        return NULL;
    *end = '\0';
    char *escape = memchr(text, '\\', end - text);
    if (escape)
        unescape(escape);
    return text;
}

char *cursor_key(JsonCursor *cursor)
{
    char *key = cursor_string(cursor);
    return require(cursor, key && take(cursor, ':')) ? key : NULL;
}

gint64 cursor_natural(JsonCursor *cursor)
{
    if (!g_ascii_isdigit(peek(cursor)))
        return -1;
    gint64 number = 0;
    for (int digits = 0; digits < MAX_DIGITS && g_ascii_isdigit(*cursor->at); digits++)
        number = 10 * number + (*cursor->at++ - '0');
    return g_ascii_isalnum(*cursor->at) || *cursor->at == '.' ? -1 : number;
}

int cursor_match_key(JsonCursor *cursor, const char *const *names)
{
    peek(cursor);
    const char *key = cursor->at + 1, *end = pass_string(cursor);
    if (!require(cursor, end && take(cursor, ':')))
        return -1;
    for (int i = 0; names[i]; i++)
        if (strlen(names[i]) == (gsize)(end - key) && memcmp(names[i], key, end - key) == 0)
            return i;
    return -1;
}

JsonSpan cursor_skip(JsonCursor *cursor)
{
    if (!require(cursor, peek(cursor) != '\0'))
        return (JsonSpan){0};
    JsonSpan span = {.start = cursor->at, .items = 1};
    char *c = span.start;
    for (int depth = 0; *c; c++) {
        if (*c == ' ')
            continue;
        if (*c == '"' && !*(c = find_string_end(c)))
            break;
        if (*c == '[' || *c == '{') {
            depth++;
        } else if (*c == ',' || *c == ']' || *c == '}') {
            if (!depth)
                break;
            span.items += *c == ',' && depth == 1;
            depth -= *c != ',';
        }
        if (!depth && (*c == ']' || *c == '}')) {
            c++;
            break;
        }
    }
    cursor->at = span.end = c;
    return span;
}
