gst_dep = dependency('gstreamer-1.0', version: '>= 1.22', include_type: 'system')
gst_video_dep = dependency('gstreamer-video-1.0', version: '>= 1.22', include_type: 'system')
gst_audio_dep = dependency('gstreamer-audio-1.0', version: '>= 1.22', include_type: 'system')

gst_cuda_option = get_option('gst_cuda')
gst_cuda_deps = [
  dependency('gstreamer-cuda-1.0', version: '>= 1.24', include_type: 'system', required: gst_cuda_option),
  declare_dependency(compile_args: '-DGST_USE_UNSTABLE_API'),
  get_variable('cuda_headers_dep', []),
]
has_gst_cuda = gst_cuda_deps[0].found()
if has_gst_cuda
  has_gst_cuda = cc.check_header('gst/cuda/gstcuda.h', dependencies: gst_cuda_deps, required: gst_cuda_option)
endif

subdir('control')
subdir('guard')

gst_plugin = shared_library('gstnvfp4',
  'gstnvfp4.c',
  'gstnvfp4audio.c',
  'gstnvfp4caps.c',
  'gstnvfp4clip.c',
  'gstnvfp4context.c',
  'gstnvfp4controlpad.c',
  'gstnvfp4feed.c',
  'gstnvfp4gen.c',
  'gstnvfp4graph.c',
  'gstnvfp4input.c',
  'gstnvfp4memory.c',
  'gstnvfp4messages.c',
  'gstnvfp4monitor.c',
  'gstnvfp4output.c',
  'gstnvfp4pads.c',
  'gstnvfp4picture.c',
  'gstnvfp4playout.c',
  'gstnvfp4pool.c',
  'gstnvfp4preview.c',
  'gstnvfp4referencepad.c',
  'gstnvfp4references.c',
  'gstnvfp4sequence.c',
  'gstnvfp4settings.c',
  'gstnvfp4streams.c',
  'gstnvfp4text.c',
  'gstnvfp4times.c',
  'gstnvfp4timing.c',
  'gstnvfp4video.c',
  'gstnvfp4views.c',
  'gstnvfp4walk.c',
  'gstnvfp4worker.c',
  has_gst_cuda ? 'gstnvfp4cuda.c' : [],
  control_element_sources,
  guard_element_sources,
  c_args: ['-DPACKAGE="@0@"'.format(meson.project_name()), has_gst_cuda ? '-DHAVE_GST_CUDA' : []],
  dependencies: [nvfp4_dep, gst_dep, gst_audio_dep, gst_video_dep, json_dep, cc.find_library('m')]
    + (has_gst_cuda ? gst_cuda_deps : []),
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: folders['plugin'],
  install_rpath: '$ORIGIN' / relative['plugin to library'],
)

install_data('GstNvfp4Gen.prs', install_dir: folders['presets'])

meson.add_devenv({'GST_PLUGIN_PATH': meson.current_build_dir(), 'GST_PRESET_PATH': meson.current_source_dir()},
  method: 'prepend',
)
