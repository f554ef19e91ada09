pixel_args = kernels_args + {'include_directories': [kernels_include, include_directories('..')]}

pixel_isa_libraries = []
if host_machine.cpu_family() == 'x86_64'
  pixel_isa_libraries += static_library('control_avx2', 'x86/rows_avx2.c', c_args: avx2_args, kwargs: pixel_args)
endif

# Plain C without GLib, built as the kernels are.
pixel_library = static_library('control', 'bilateral.c', 'blur.c', 'edge.c', 'resize.c', 'rows.c',
  link_whole: pixel_isa_libraries,
  dependencies: kernels_dep,
  kwargs: pixel_args,
)

engine_sources += files('filter.c')
engine_deps += declare_dependency(link_with: pixel_library)
public_headers += files('../include/nvfp4/control.h')
