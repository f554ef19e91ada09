/* NVIDIA Cosmos3 (Nano, Edge and Super), from a diffusers folder. */
#pragma once

#include "models/family.h"

extern const Family cosmos3_family;
