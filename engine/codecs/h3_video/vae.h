/* What the two halves of the video autoencoder share. */
#pragma once

#include "codecs/h3_video/h3_video.h"
#include "codecs/h3_video/tiles.h"
#include "codecs/statistics.h"
#include "runtime/layers.h"

enum { H3_TIME_FACTOR = 4, H3_MAX_LEVELS = 8, H3_MAX_BLOCKS = 4, H3_MAX_WIDTH = 1 << 16 };

/* The sizes that the tensors do not tell. */
typedef struct {
    gboolean official; /* their names, which ComfyUI keeps too, and not those of diffusers */
    Statistics statistics;
    int tile_size, tile_overlap; /* in latent pixels */

    int levels, blocks, groups;
    int space_strides[H3_MAX_LEVELS], time_strides[H3_MAX_LEVELS];
    float group_epsilon;

    int head_width, rotated_width;
    float theta, epsilon;
} H3VideoConfig;

typedef struct H3VideoEncoder H3VideoEncoder;
typedef struct H3VideoDecoder H3VideoDecoder;

struct H3VideoVae {
    Checkpoint *checkpoint;
    H3VideoConfig config;
    H3VideoEncoder *encoder;
    H3VideoDecoder *decoder;
};

/* The networks see colours in [0, 1], normalized as for ImageNet. */
static const float h3_pixel_mean[] = {0.485f, 0.456f, 0.406f}, h3_pixel_deviation[] = {0.229f, 0.224f, 0.225f};

/* Faults stay in the binder. */
H3VideoEncoder *h3_video_encoder_new(Binder *binder, const H3VideoConfig *config);
H3VideoDecoder *h3_video_decoder_new(Binder *binder, const H3VideoConfig *config);
void h3_video_encoder_free(H3VideoEncoder *encoder);
void h3_video_decoder_free(H3VideoDecoder *decoder);

static inline Tiling h3_tiling(const H3VideoConfig *config, int64_t length)
{
    return tiling_of(length, config->tile_size, config->tile_overlap);
}
