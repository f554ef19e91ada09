public_headers += files('../include/nvfp4/hub.h')
