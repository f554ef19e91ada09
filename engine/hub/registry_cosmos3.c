/* These follow the main branch: the hub has dropped the weights of older Cosmos3 commits before. */
#include "hub/registry.h"

const RegistryEntry cosmos3_entries[] = {
    RUNS("cosmos3-edge", "OpenMDW-1.1", 8170, "nvidia/Cosmos3-Edge"),
    RUNS("cosmos3-nano", "OpenMDW-1.1", 33760, "nvidia/Cosmos3-Nano"),
    RUNS("cosmos3-nano-nvfp4", "OpenMDW-1.0", 18040, "wfen/Cosmos3-Nano-NVFP4-Blockwise"),
    RUNS("cosmos3-nano-fp8", "OpenMDW-1.0", 22800, "wfen/Cosmos3-Nano-FP8-Blockwise"),
    RUNS("cosmos3-super", "OpenMDW-1.1", 131400, "nvidia/Cosmos3-Super"),
    RUNS("cosmos3-super-text2image", "OpenMDW-1.1", 130000, "nvidia/Cosmos3-Super-Text2Image"),
    RUNS("cosmos3-super-text2image-4step", "OpenMDW-1.1", 130000, "nvidia/Cosmos3-Super-Text2Image-4Step"),
    RUNS("cosmos3-super-image2video", "OpenMDW-1.1", 130000, "nvidia/Cosmos3-Super-Image2Video"),
    RUNS("cosmos3-super-image2video-4step", "OpenMDW-1.1", 130000, "nvidia/Cosmos3-Super-Image2Video-4Step"),
    {.address = NULL},
};
