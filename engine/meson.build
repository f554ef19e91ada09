glib_args = ['-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_72', '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_72']
gio_dep = dependency('gio-2.0', version: '>= 2.72', include_type: 'system')
json_dep = dependency('json-glib-1.0', version: '>= 1.6', include_type: 'system')
engine_deps = [gio_dep, json_dep, dependency('dl'), kernels_dep]
public_include = include_directories('include')
engine_include = [include_directories('.'), public_include]

engine_sources = []
public_headers = files('include/nvfp4/nvfp4.h')
foreach part : [
  'api', 'checkpoint', 'codecs', 'control', 'convert', 'depth', 'guard', 'hub', 'inspect', 'layouts', 'lora', 'models',
  'runtime', 'sampling', 'text',
]
  subdir(part)
endforeach

engine = static_library('engine', engine_sources,
  c_args: [
    glib_args,
    '-DG_LOG_DOMAIN="nvfp4"',
    '-DNVFP4_DEMO_FOLDER="@0@"'.format(relative['library to demo']),
    '-DNVFP4_MODULE_FOLDER="@0@"'.format(relative['library to module']),
    '-DNVFP4_HAS_CUDA=@0@'.format(has_cuda.to_int()),
    # Timesteps and positions must round as the reference's do, also where the compiler could fuse.
    '-ffp-contract=off',
  ],
  c_pch: 'pch/engine_pch.h',
  include_directories: [engine_include, 'pch'],
  dependencies: engine_deps,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
engine_internal_dep = declare_dependency(link_with: engine, include_directories: engine_include, dependencies: engine_deps)

# In the build tree, the library finds the demo and the CUDA module beside itself.
demo_link = custom_target(
  output: 'nvfp4-demo',
  command: ['ln', '-sfn', meson.current_source_dir() / 'demo' / 'model', '@OUTPUT@'],
  build_by_default: true,
)
install_subdir('demo/model', install_dir: folders['demo'], strip_directory: true)

cuda_module = []
if has_cuda
  cuda_module = shared_module('nvfp4-cuda', cuda_kernel_objects,
    name_prefix: '',
    link_whole: cuda_host,
    dependencies: [kernels_dep, cuda_libraries],
    link_args: ['-Wl,--no-undefined', '-Wl,--exclude-libs,libcudart_static.a'],
    install: true,
    install_dir: folders['module'],
  )
endif

libnvfp4 = shared_library('nvfp4',
  link_whole: engine,
  include_directories: public_include,
  dependencies: engine_deps,
  version: '0.1.0',
  install: true,
)
nvfp4_dep = declare_dependency(link_with: libnvfp4, include_directories: public_include, dependencies: gio_dep)
meson.override_dependency('nvfp4', nvfp4_dep)
install_headers(public_headers, subdir: 'nvfp4')
import('pkgconfig').generate(libnvfp4, description: 'Video from NVFP4 diffusion transformers', requires: 'gio-2.0')

subdir('cli')
nvfp4_command = executable('nvfp4', command_sources,
  dependencies: [nvfp4_dep, json_dep],
  install: true,
  install_rpath: '$ORIGIN' / relative['command to library'],
)
meson.override_find_program('nvfp4', nvfp4_command)
install_man('cli/nvfp4.1')
