#include "checkpoint/json_hazards.h"

static gboolean has_four_digits(const char *c)
{
    return g_ascii_isxdigit(c[0]) && g_ascii_isxdigit(c[1]) && g_ascii_isxdigit(c[2]) && g_ascii_isxdigit(c[3]);
}

/* Whether `c` starts an escape from U+D800 to U+DFFF whose second digit is one of those. */
static gboolean is_surrogate(const char *c, const char *digits)
{
    return c[0] == '\\' && c[1] == 'u' && has_four_digits(c + 2) && g_ascii_tolower(c[2]) == 'd' &&
           strchr(digits, g_ascii_tolower(c[3]));
}

/* Moves `c` from a string's opening quote to its closing one, or to the last byte of the text. */
static const char *find_hazard_in_string(const char **c)
{
    const char *at = *c + 1;
    for (; *at && *at != '"'; at++) {
        if (*at != '\\')
            continue;
        if (g_ascii_isdigit(at[1]) || strncmp(at, "\\u0000", 6) == 0)
            return "it has an octal or NUL escape";
        if (at[1] == 'u' && !has_four_digits(at + 2))
            return "it has a \\u escape without four hexadecimal digits";
        /* json-glib would make invalid UTF-8 of half a pair, and swallow what follows it, a closing quote too. */
        if (is_surrogate(at, "89ab") && is_surrogate(at + 6, "cdef"))
            at += 11;
        else if (is_surrogate(at, "89abcdef"))
            return "it has half of a surrogate pair in place of a Unicode string";
        else if (at[1])
            at++;
    }
    *c = *at ? at : at - 1;
    return NULL;
}

/* json-glib recurses without a limit before 1.10. It also takes single quotes and comments, which could hide brackets
 * from this count, and it cuts strings short at an escaped NUL. */
const char *json_find_hazard(const char *text, JsonCensus *census)
{
    char first = text[strspn(text, " \t\r\n")];
    const char *hazard = first == '{' ? NULL : first ? "it does not start with '{'" : "it is empty";
    int depth = 0;
    for (const char *c = text; *c && !hazard; c++) {
        if (*c == ' ')
            continue;
        census->objects += *c == '{';
        if (*c == '"')
            hazard = find_hazard_in_string(&c);
        else if (*c == '\'' || *c == '/' || *c == '#')
            hazard = "it has comments or single quotes";
        else if ((*c == '[' || *c == '{') && ++depth > JSON_MAX_DEPTH)
            hazard = "it nests more than 64 levels deep";
        else if ((*c == '[' || *c == '{' || *c == ',') && ++census->values > JSON_MAX_VALUES)
            hazard = "it has more than 4 million values";
        else if ((*c == ']' || *c == '}') && --depth == 0)
            return c[1 + strspn(c + 1, " \t\r\n")] ? "it goes on after its closing bracket" : NULL;
    }
    return hazard;
}
