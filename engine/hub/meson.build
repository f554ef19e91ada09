public_headers += files('../include/nvfp4/hub.h')
command_sources += files('../cli/progress.c')
