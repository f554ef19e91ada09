#include "control/blur.h"

#include "control/bilateral.h"
#include "control/resize.h"

static Picture make_smaller(Pass *pass, const Picture *like, int divisor)
{
    Picture picture = *like;

    picture.width = max64(like->width / divisor, 1);
    picture.height = max64(like->height / divisor, 1);
    picture.stride = (size_t)picture.width * picture.pixel_size;
    picture.data = pass_take(pass, picture.height * picture.stride);
    return picture;
}

void blur_picture(Pass *pass, const Picture *in, const Picture *out, int filter_divisor, int detail_divisor)
{
    if (filter_divisor == 1) {
        filter_bilateral(pass, in, out);
    } else {
        Picture small = make_smaller(pass, in, filter_divisor);
        resize_picture(pass, in, &small, RESIZE_AREA);
        filter_bilateral(pass, &small, &small);
        resize_picture(pass, &small, out, RESIZE_LINEAR);
    }

    Picture coarse = make_smaller(pass, out, detail_divisor);
    resize_picture(pass, out, &coarse, RESIZE_BICUBIC);
    resize_picture(pass, &coarse, out, RESIZE_BICUBIC);
}
