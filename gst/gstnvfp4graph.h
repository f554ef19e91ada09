/* The few things that the generator must know or arrange about the pipeline around it. */
#pragma once

#include "gstnvfp4.h"

/* Whether a sink pad's data comes through a tee, however far upstream. */
gboolean gst_nvfp4_is_behind_tee(GstPad *pad);
/* Whether a source pad's data goes to a muxer, however far downstream. */
gboolean gst_nvfp4_leads_to_muxer(GstPad *pad);
/* Whether a sink pad's data comes from a live source. */
gboolean gst_nvfp4_source_is_live(GstPad *pad);

/* Whether the element, or a bin around it, is on its way to READY or NULL. */
gboolean gst_nvfp4_is_stopping(GstElement *element);

/* A bin hands the application's EOS to its sources in the order of its children, and a source that we are holding back
 * does not return from that. If it came before us, Ctrl-C would wait for the clip, or for ever while PAUSED. So this
 * moves the element to the head of its bin's children, and each bin around it likewise. */
void gst_nvfp4_get_eos_first(GstElement *element);
