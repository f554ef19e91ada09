engine_sources += files('config.c', 'decoder.c', 'encoder.c', 'layers.c', 'preview.c', 'window.c')
