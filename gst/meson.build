gst_dep = dependency('gstreamer-1.0', version: '>= 1.22', include_type: 'system')
gst_video_dep = dependency('gstreamer-video-1.0', version: '>= 1.22', include_type: 'system')

subdir('control')

gst_plugin = shared_library('gstnvfp4',
  'gstnvfp4.c',
  'gstnvfp4caps.c',
  'gstnvfp4clip.c',
  'gstnvfp4context.c',
  'gstnvfp4gen.c',
  'gstnvfp4messages.c',
  'gstnvfp4output.c',
  'gstnvfp4pool.c',
  'gstnvfp4settings.c',
  'gstnvfp4video.c',
  'gstnvfp4worker.c',
  control_element_sources,
  c_args: '-DPACKAGE="@0@"'.format(meson.project_name()),
  dependencies: [nvfp4_dep, gst_dep, gst_video_dep],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: get_option('libdir') / 'gstreamer-1.0',
  install_rpath: '$ORIGIN/..',
)
