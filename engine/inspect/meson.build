engine_sources += files('against.c', 'inspect.c', 'network.c')
public_headers += files('../include/nvfp4/inspect.h')
