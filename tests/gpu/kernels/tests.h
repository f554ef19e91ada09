#pragma once

#include <glib.h>

G_BEGIN_DECLS

void add_attention_tests(void);
void add_conv_tests(void);
void add_emulator_tests(void);
void add_huge_tests(void);
void add_linear_tests(void);
void add_row_tests(void);

G_END_DECLS
