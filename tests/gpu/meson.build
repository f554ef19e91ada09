subdir('emulator')
subdir('kernels')
subdir('stand_in')
