engine_sources += files('policy.c')
