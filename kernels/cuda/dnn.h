/* cuDNN, which is optional: it is opened at run time, and a build without its headers has dnn_absent.c instead. */
#pragma once

#include "cuda/choice.h"

/* Explains a NULL in `why`. */
Dnn *dnn_open(cudaStream_t stream, char why[MESSAGE_SIZE]);
void dnn_close(Dnn *dnn);
size_t dnn_version(const Dnn *dnn);
/* Leaves `json` alone if cuDNN does not tell. */
void dnn_device_json(Dnn *dnn, char *json, size_t size);

/* All tensors are BF16, and their addresses and all strides but the last are positive multiples of this many bytes. */
enum { DNN_ALIGNMENT = 16 };

/* A convolution without padding or bias, on dense tensors. */
typedef struct {
    Tensor window; /* [frames, height, width, channels] */
    Tensor filter; /* [outputs, taps in all, channels] */
    Tensor out;    /* [frames, height, width, outputs] */
    int taps[3], stride[3];
    int64_t used_outputs; /* the rest is padding */
} WindowConv;

/* These return false if the device has a fault, or if cuDNN is no good for the shape. */
bool dnn_conv(Cuda *cuda, const WindowConv *conv);
/* One segment, and not causal. */
bool dnn_attention(Cuda *cuda, const AttentionOp *op);

/* Its shape, for a Call. */
void describe_attention(const AttentionOp *op, char shape[MESSAGE_SIZE]);
