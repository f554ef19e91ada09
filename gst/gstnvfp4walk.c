#include "gstnvfp4walk.h"

/* How to walk a stored frame so as to read it upright. */
typedef struct {
    gboolean transposed; /* an upright row is a stored column */
    gboolean from_right, from_bottom;
} Walk;

static const Walk walks[] = {
    [GST_VIDEO_ORIENTATION_IDENTITY] = {FALSE, FALSE, FALSE}, [GST_VIDEO_ORIENTATION_90R] = {TRUE, FALSE, TRUE},
    [GST_VIDEO_ORIENTATION_180] = {FALSE, TRUE, TRUE},        [GST_VIDEO_ORIENTATION_90L] = {TRUE, TRUE, FALSE},
    [GST_VIDEO_ORIENTATION_HORIZ] = {FALSE, TRUE, FALSE},     [GST_VIDEO_ORIENTATION_VERT] = {FALSE, FALSE, TRUE},
    [GST_VIDEO_ORIENTATION_UL_LR] = {TRUE, FALSE, FALSE},     [GST_VIDEO_ORIENTATION_UR_LL] = {TRUE, TRUE, TRUE},
};

gboolean gst_nvfp4_is_sideways(GstVideoOrientationMethod orientation)
{
    return walks[orientation].transposed;
}

GstNvfp4Walk gst_nvfp4_walk_upright(const GstVideoFrame *frame, GstVideoOrientationMethod orientation)
{
    Walk walk = walks[orientation];
    int width = GST_VIDEO_FRAME_WIDTH(frame), height = GST_VIDEO_FRAME_HEIGHT(frame);
    gssize pixel = GST_VIDEO_FRAME_COMP_PSTRIDE(frame, 0), line = GST_VIDEO_FRAME_PLANE_STRIDE(frame, 0);
    gssize across = walk.from_right ? -pixel : pixel, down = walk.from_bottom ? -line : line;
    guint8 *corner = GST_VIDEO_FRAME_PLANE_DATA(frame, 0);

    corner += (walk.from_right ? pixel * (width - 1) : 0) + (walk.from_bottom ? line * (height - 1) : 0);
    return walk.transposed ? (GstNvfp4Walk){height, width, corner, down, across}
                           : (GstNvfp4Walk){width, height, corner, across, down};
}
