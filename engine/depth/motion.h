/* Video Depth Anything's temporal module, in which each pixel attends to itself in the other frames. */
#pragma once

#include "text/vit.h"

enum { MOTION_FRAMES = 32, MOTION_ATTENTIONS = 2 };

typedef struct {
    Affine norm;
    Vector times; /* [MOTION_FRAMES, channels] */
    Weight query, key, value, out;
} MotionAttention;

typedef struct {
    Affine norm, mlp_norm;
    Weight entry, up, down, exit;
    MotionAttention attentions[MOTION_ATTENTIONS];
    WeightGroup group;
} Motion;

/* What live video remembers of earlier frames: the input of each attention. */
typedef struct {
    Tensor states[MOTION_ATTENTIONS]; /* [slots, pixels, channels] */
} MotionMemory;

/* The slots that a frame sees, in the order of time. The last one is its own, which it fills. */
typedef struct {
    int count, slots[MOTION_FRAMES];
} MotionView;

void motion_bind(Binder *binder, Motion *motion, const char *prefix, int index, int channels);

/* For maps like this one. */
MotionMemory motion_new_memory(Exec *exec, Tensor maps, int slots);

/* These update dense maps[frames, height, width, channels]: a whole window, or one frame after those in memory. */
void motion_update_window(Exec *exec, Motion *motion, Tensor maps);
void motion_update_frame(Exec *exec, Motion *motion, Tensor map, const MotionMemory *memory, const MotionView *view);
