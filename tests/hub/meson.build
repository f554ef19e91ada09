hub_server = static_library('hub-server', 'server.c', dependencies: gio_dep)
hub_client = static_library('hub-client', 'client.c', dependencies: engine_internal_dep)

foreach name : ['cache', 'command', 'names', 'tls', 'transfers']
  test('hub-' + name,
    executable('test-' + name, f'test_@name@.c',
      link_with: [hub_client, hub_server],
      dependencies: [engine_internal_dep, selection_dep, name == 'tls' ? dependency('libssl', include_type: 'system') : []],
    ),
    args: name == 'command' ? nvfp4_command : [],
    env: test_env,
    protocol: 'tap',
    suite: 'hub',
    timeout: 280,
  )
endforeach

test('hub-element',
  executable('test-element', 'test_element.c', link_with: [hub_server, element_support], dependencies: element_test_deps),
  depends: gst_plugin,
  env: test_env,
  protocol: 'tap',
  suite: 'hub',
  timeout: 600,
)

executable('bench-hub', 'bench.c', link_with: hub_server, dependencies: gio_dep)
