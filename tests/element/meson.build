element_test_deps = [
  nvfp4_dep,
  selection_dep,
  gst_dep,
  gst_video_dep,
  dependency('gstreamer-check-1.0', include_type: 'system'),
  dependency('gstreamer-controller-1.0', include_type: 'system'),
  dependency('json-glib-1.0', include_type: 'system'),
  cc.find_library('dl', required: false),
  cc.find_library('m', required: false),
]

# Before 2.76, GLib's own allocator hides leaked buffers and events from LeakSanitizer.
element_env = test_env
element_env.set('G_SLICE', 'always-malloc')
# The shipped presets, and a place for saved ones that is not the user's.
element_env.set('GST_PRESET_PATH', meson.project_source_root() / 'gst')
element_env.set('XDG_DATA_HOME', meson.current_build_dir() / 'data')

element_support = static_library('element-support', 'feeder.c', 'support.c', dependencies: element_test_deps)

# No model gives every kind of error on demand or shows the pictures that it gets, so two tests call the plugin's code.
plugin_sources = {
  'messages': ['gstnvfp4messages.c'],
  'pictures': ['gstnvfp4memory.c', 'gstnvfp4messages.c', 'gstnvfp4picture.c', 'gstnvfp4walk.c'],
}

foreach name : [
  'audio', 'caps', 'control', 'files', 'init', 'lifecycle', 'live', 'messages', 'pads', 'pictures', 'pools', 'preview',
  'properties', 'stream', 'text', 'views',
]
  plugin_objects = name in plugin_sources ? gst_plugin.extract_objects(plugin_sources[name]) : []
  program = executable('test-' + name, 'test_' + name + '.c',
    objects: plugin_objects,
    include_directories: include_directories('../../gst'),
    link_with: element_support,
    dependencies: element_test_deps,
  )
  settings = {'depends': [gst_plugin, demo_link], 'env': element_env, 'protocol': 'tap', 'timeout': 600}
  test('element-' + name, program, suite: 'element', kwargs: settings)
  if name == 'pads'
    test('element-all-pads-repeated', program, args: ['-m', 'slow', '-p', '/pads/all'], suite: 'long', kwargs: settings)
  endif
endforeach

element_families = static_library('element-families', 'families.c',
  implicit_include_directories: false,
  link_with: mage_support,
  dependencies: h3_test_dep,
)
test('element-inputs',
  executable('test-inputs', 'test_inputs.c', link_with: [element_support, element_families], dependencies: element_test_deps),
  depends: gst_plugin,
  env: element_env,
  protocol: 'tap',
  suite: 'element',
  timeout: 600,
)

if has_gst_cuda
  cuda_driver = shared_library('cuda', 'cuda_driver.c', soversion: 1, c_args: '-Wno-missing-prototypes')
  test('element-cuda-memory',
    executable('test-cuda-memory', 'test_cuda_memory.c',
      link_with: [element_support, cuda_driver],
      dependencies: [element_test_deps, gst_cuda_deps],
    ),
    depends: gst_plugin,
    env: element_env,
    protocol: 'tap',
    suite: 'element',
    timeout: 600,
  )
endif

print_interface = executable('interface', 'interface.c', link_with: element_support, dependencies: element_test_deps)
test('element-interface', find_program('sh'),
  args: ['-c', '"$1" nvfp4gen | diff -u "$2" -', 'sh', print_interface, files('interface.txt')],
  depends: gst_plugin,
  env: element_env,
  suite: 'element',
  timeout: 600,
)
