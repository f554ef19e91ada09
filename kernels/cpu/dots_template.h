/* Routines.dots, with a loop for each encoding and row count. The file that includes this defines DOT_ROWS, which is
 * 2 or 4, and dots_of(). */

ALWAYS_INLINE void dots_as(const Dots *dots, const Encoding encoding)
{
    int row = 0;
    for (; row + DOT_ROWS <= dots->rows; row += DOT_ROWS)
        dots_of(dots, row, DOT_ROWS, encoding);
    for (; DOT_ROWS > 2 && row + 2 <= dots->rows; row += 2)
        dots_of(dots, row, 2, encoding);
    if (row < dots->rows)
        dots_of(dots, row, 1, encoding);
}

static void take_dots(const Dots *dots)
{
    if (dots->weight->encoding == ENCODING_BF16)
        dots_as(dots, ENCODING_BF16);
    else if (dots->weight->encoding == ENCODING_F16)
        dots_as(dots, ENCODING_F16);
    else
        dots_as(dots, ENCODING_F32);
}
