engine_sources += files('actions.c', 'tracks.c', 'windows.c')
