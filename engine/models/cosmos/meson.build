engine_sources += files('actions.c', 'footage.c', 'tracks.c', 'windows.c')
