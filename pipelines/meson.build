json_dep = dependency('json-glib-1.0', include_type: 'system')

batch = executable('batch', 'batch.c', 'batch_job.c', 'batch_list.c', dependencies: [nvfp4_dep, gst_dep, json_dep])
progress = executable('progress', 'progress.c', dependencies: gst_dep)
