hub_server = static_library('hub-server', 'server.c', dependencies: gio_dep)
hub_client = static_library('hub-client', 'client.c', dependencies: engine_internal_dep)

foreach name : ['cache', 'command', 'names', 'tls', 'transfers']
  test('hub-' + name,
    executable('test-' + name, f'test_@name@.c',
      link_with: [hub_client, hub_server],
      dependencies: [engine_internal_dep, name == 'tls' ? dependency('libssl', include_type: 'system') : []],
    ),
    args: name == 'command' ? nvfp4_command : [],
    env: test_env,
    protocol: 'tap',
    suite: 'hub',
    timeout: 280,
  )
endforeach

test('hub-element',
  executable('test-element', 'test_element.c', '../element/support.c',
    link_with: hub_server,
    dependencies: [
      nvfp4_dep,
      gst_dep,
      gst_video_dep,
      dependency('json-glib-1.0', include_type: 'system'),
      dependency('dl'),
      cc.find_library('m', required: false),
    ],
  ),
  depends: gst_plugin,
  env: test_env,
  protocol: 'tap',
  suite: 'hub',
  timeout: 600,
)

executable('bench-hub', 'bench.c', link_with: hub_server, dependencies: gio_dep)
