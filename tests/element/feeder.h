/* A pad of the test's own, which is linked to one of the generator's and pushes from the test's thread. */
#pragma once

#include "support.h"

/* The pad lasts until the test ends. */
GstPad *feeder_new(Run *run, const char *pad, gboolean live);
/* Call it from PAUSED on. NULL caps are a stream of bytes, as from filesrc. */
void feeder_start(GstPad *feeder, const char *caps);
void feeder_set_caps(GstPad *feeder, const char *caps);
/* A frame of the current caps, whose content is set by `number` and whose time is that of frame `index` at 24 fps. */
GstFlowReturn feeder_push_frame(GstPad *feeder, guint number, guint index);
GstFlowReturn feeder_push_text(GstPad *feeder, const char *text, GstClockTime pts, GstClockTime duration);
void feeder_flush(GstPad *feeder);
void feeder_end(GstPad *feeder);
