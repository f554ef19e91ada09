add_languages('cpp', native: false)

emulator_args = {
  'include_directories': [include_directories('.'), kernels_include],
  'cpp_args': ['-Wshadow', '-Wno-unknown-pragmas'],
  'override_options': ['cpp_std=c++17', 'optimization=2'],
  'gnu_symbol_visibility': 'hidden',
}

# Meson would hand a .cu file to nvcc, so a C++ file includes each.
emulated_sources = []
foreach source : cuda_kernel_sources
  name = import('fs').name(source)
  emulated_sources += configure_file(input: 'kernel.cpp.in', output: name + '.cpp', configuration: {'source': name})
endforeach

emulator = static_library('emulator', 'fiber.cpp', 'machine.cpp', 'warp.cpp',
  dependencies: cuda_headers_dep,
  pic: true,
  kwargs: emulator_args,
)
emulated_kernels = static_library('emulated_kernels', emulated_sources,
  dependencies: cuda_headers_dep,
  pic: true,
  kwargs: emulator_args,
)
cuda_emulated_kernels_dep = declare_dependency(
  link_with: [emulated_kernels, emulator],
  include_directories: emulator_args['include_directories'],
  dependencies: [cuda_headers_dep, dependency('threads')],
)
