engine_sources += files('config.c', 'decoder.c', 'layers.c')
