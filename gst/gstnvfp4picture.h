/* Turns raw video of any format into the engine's pictures: upright RGB with square pixels. */
#pragma once

#include "gstnvfp4input.h"

typedef struct GstNvfp4PictureReader GstNvfp4PictureReader;

/* The element and the pad are for messages. */
GstNvfp4PictureReader *gst_nvfp4_picture_reader_new(GstElement *element, GstPad *pad);
void gst_nvfp4_picture_reader_free(GstNvfp4PictureReader *self);

/* Gives the sample's format, and the size of the picture that it would make. */
gboolean gst_nvfp4_picture_measure(GstNvfp4PictureReader *self, const GstNvfp4Sample *sample, GstVideoInfo *info,
                                   int *width, int *height, GError **error);
/* The pixels last until the next call. */
gboolean gst_nvfp4_picture_read(GstNvfp4PictureReader *self, const GstNvfp4Sample *sample, Nvfp4Picture *picture,
                                GError **error);

/* The size with square pixels, reached by stretching one side. Returns FALSE if it is more than the engine takes. */
gboolean gst_nvfp4_picture_square_size(const GstVideoInfo *info, int *width, int *height);
