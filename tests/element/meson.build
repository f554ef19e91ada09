element_test_deps = [
  nvfp4_dep,
  gst_dep,
  gst_video_dep,
  dependency('json-glib-1.0', include_type: 'system'),
  cc.find_library('dl', required: false),
  cc.find_library('m', required: false),
]

# Before 2.76, GLib's own allocator hides leaked buffers and events from LeakSanitizer.
element_env = test_env
element_env.set('G_SLICE', 'always-malloc')

element_support = static_library('element-support', 'support.c', dependencies: element_test_deps)

foreach name : ['caps', 'files', 'lifecycle', 'messages', 'pools', 'properties', 'stream']
  # No model gives every kind of error on demand, so one test calls the code that posts them.
  plugin_objects = name == 'messages' ? gst_plugin.extract_objects('gstnvfp4messages.c') : []
  test('element-' + name,
    executable('test-' + name, 'test_' + name + '.c',
      objects: plugin_objects,
      include_directories: include_directories('../../gst'),
      link_with: element_support,
      dependencies: element_test_deps,
    ),
    depends: gst_plugin,
    env: element_env,
    protocol: 'tap',
    suite: 'element',
    timeout: 600,
  )
endforeach

print_interface = executable('interface', 'interface.c', link_with: element_support, dependencies: element_test_deps)
test('element-interface', find_program('sh'),
  args: ['-c', '"$1" nvfp4gen | diff -u "$2" -', 'sh', print_interface, files('interface.txt')],
  depends: gst_plugin,
  env: element_env,
  suite: 'element',
  timeout: 600,
)
