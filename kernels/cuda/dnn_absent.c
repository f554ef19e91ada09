/* In place of cuDNN, where its headers are missing. As it never opens, nothing else here is reached. */
#include "cuda/dnn.h"

Dnn *dnn_open(cudaStream_t stream, char why[MESSAGE_SIZE])
{
    (void)stream;
    explain(why, "This build has no cuDNN. Install cuDNN 9.15 or later with its headers, and build again.");
    return NULL;
}

void dnn_close(Dnn *dnn)
{
    (void)dnn;
}

size_t dnn_version(const Dnn *dnn)
{
    (void)dnn;
    return 0;
}

void dnn_device_json(Dnn *dnn, char *json, size_t size)
{
    (void)dnn, (void)json, (void)size;
}

bool dnn_conv(Cuda *cuda, const WindowConv *conv)
{
    (void)cuda, (void)conv;
    return false;
}

bool dnn_attention(Cuda *cuda, const AttentionOp *op)
{
    (void)cuda, (void)op;
    return false;
}
